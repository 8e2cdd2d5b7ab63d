// Package demo is what the examples share: their flags, their store and a clean shutdown.
package demo

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/store/filestore"
	"github.com/sluice/sluice/core/store/redisstore"
)

// An App makes an example's handler. The store is nil for counters in memory.
type App func(store.Store) (http.Handler, error)

// Main parses the flags, prints the hints with the server's address in place of
// $URL, and serves app until it is interrupted.
func Main(app App, hints ...string) {
	addr := flag.String("addr", "127.0.0.1:8080", "the `address` to listen on")
	redisURL := flag.String("redis", "", "share counters through the Redis at this `URL`, such as redis://localhost:6379")
	file := flag.String("file", "", "keep counters in the file at this `path`, so that they outlive a restart")
	flag.Parse()
	if err := run(app, *addr, *redisURL, *file, hints); err != nil {
		log.Fatal(err)
	}
}

// Secret returns what keeps clients' names private in the store. Every replica must have the same one.
// A real service has no default, and keeps its secret with its passwords.
func Secret() []byte { return []byte(cmp.Or(os.Getenv("LIMITS_SECRET"), "only for the examples")) }

func run(app App, addr, redisURL, file string, hints []string) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	var counters store.Store
	switch {
	case file != "" && redisURL != "":
		return errors.New("-file and -redis each name a store; give only one")
	case file != "":
		saved, openErr := filestore.Open(file, filestore.Config{Secret: Secret()})
		if openErr != nil {
			return openErr
		}
		defer func() { err = errors.Join(err, saved.Close()) }()
		counters = saved
	case redisURL != "":
		options, err := redis.ParseURL(redisURL)
		if err != nil {
			return fmt.Errorf("-redis: %w", err)
		}
		client := redis.NewClient(options)
		defer client.Close()
		// The store has a timeout of its own, which the URL may set with ?read_timeout=1s.
		shared := redisstore.New(client, redisstore.Config{Secret: Secret(), Timeout: options.ReadTimeout})
		defer shared.Close()
		counters = shared
	}
	handler, err := app(counters)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return fmt.Errorf("%w; choose another address with -addr", err)
	}

	url := "http://" + listener.Addr().String()
	if tcp := listener.Addr().(*net.TCPAddr); tcp.IP.IsUnspecified() {
		url = fmt.Sprint("http://localhost:", tcp.Port)
	}
	fmt.Printf("Listening on %s. Try:\n\n", url)
	for _, hint := range hints {
		fmt.Println("  " + strings.ReplaceAll(hint, "$URL", url))
	}
	fmt.Println()

	server := &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.Background(), 3*time.Second)
	defer cancel()
	if err := server.Shutdown(grace); !errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	return server.Close() // a stream is still running
}
