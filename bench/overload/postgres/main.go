// Command postgres overloads a real server whose handlers query PostgreSQL through a
// pool of 8 connections, and stop when their client leaves. It starts PostgreSQL itself.
// The server is a child process, and the client is an open loop on loopback with a
// deadline of 1 s. It takes five minutes, and fails if a row misses its target.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"syscall"
	"time"

	"github.com/sluice/sluice/internal/pgtest"
)

func main() {
	var e experiment
	flag.BoolVar(&e.limited, "adaptive", true, "mount an adaptive limit")
	flag.DurationVar(&e.warmUp, "warm", 10*time.Second, "the time at half load before each row, which does not count")
	flag.DurationVar(&e.length, "duration", 30*time.Second, "the length of each load")
	pattern := flag.String("rows", "", "run only the rows whose names match this `regexp`, such as 250ms/2x or lock")
	serveAt := flag.String("serve", "", "be the server, at this `address`")
	database := flag.String("database", "", "with -serve: the `URL` of the database")
	flag.Parse()
	if *serveAt != "" {
		log.Fatal(serve(*serveAt, *database, e.limited))
	}
	if err := run(&e, *pattern); err != nil {
		log.Fatal(err)
	}
}

func run(e *experiment, pattern string) (err error) {
	if e.length <= 0 {
		return errors.New("-duration must be positive")
	}
	chosen, err := regexp.Compile(pattern)
	if err != nil {
		return fmt.Errorf("-rows: %w", err)
	}
	rows := slices.DeleteFunc(allRows(), func(r row) bool { return !chosen.MatchString(r.name) })
	if len(rows) == 0 {
		return fmt.Errorf("-rows %q matches no row: their names are like 20ms/0.5x, 250ms/5x and lock", pattern)
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	postgres, err := pgtest.Start(ctx)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, postgres.Stop()) }()
	e.database = postgres.URL
	if err := execute(ctx, e.database, createTable); err != nil {
		return err
	}

	fmt.Println("| Row | Capacity a second | Target | In time | Refused | Late or failed | Median | Met |")
	fmt.Println("|---|--:|---|--:|--:|--:|--:|---|")
	var missed []string
	for _, r := range rows {
		o, err := e.try(ctx, r)
		if err != nil {
			return fmt.Errorf("%s: %w", r.name, err)
		}
		verdict := "Yes"
		if !o.met {
			verdict = "No"
			missed = append(missed, r.name)
		}
		fmt.Printf("| %s | %.0f | %s | %s | %d | %d | %v | %s |\n", r.name, o.capacity, o.target, o.inTime,
			o.Refused, o.Failed, o.Median().Round(100*time.Microsecond), verdict)
	}
	if len(missed) > 0 {
		return fmt.Errorf("these rows missed their targets: %v", missed)
	}
	return nil
}
