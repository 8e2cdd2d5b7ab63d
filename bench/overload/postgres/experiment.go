package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice/sluice/bench/internal/openloop"
	"github.com/sluice/sluice/bench/internal/process"
)

const (
	calmLoad     = 0.5
	leastGoodput = 85 // The target in overload is this percentage of capacity.

	lockLength = 10 * time.Second
	afterLock  = 5 * time.Second // The cached route is watched for this much longer.
	cachedRate = 100             // The cached route gets this many requests a second.
)

// A row is one load on a new server.
type row struct {
	name   string
	query  time.Duration
	load   float64 // The load is a multiple of capacity.
	locked bool    // The table is locked, and the row counts the cached route's requests.
}

func allRows() []row {
	var rows []row
	for _, query := range []time.Duration{20 * time.Millisecond, 250 * time.Millisecond} {
		for _, load := range []float64{calmLoad, 2, 5} {
			rows = append(rows, row{name: fmt.Sprintf("%v/%gx", query, load), query: query, load: load})
		}
	}
	return append(rows, row{name: "lock", query: 20 * time.Millisecond, load: calmLoad, locked: true})
}

// An outcome is what came of a row.
type outcome struct {
	*openloop.Tally
	capacity       float64
	target, inTime string
	met            bool
}

// An experiment holds what the rows have in common.
type experiment struct {
	database       string
	limited        bool
	warmUp, length time.Duration
	capacities     map[time.Duration]float64 // It holds those measured so far, by query time.
}

func (e *experiment) try(ctx context.Context, r row) (outcome, error) {
	capacity, err := e.capacity(ctx, r.query)
	if err != nil {
		return outcome{}, err
	}
	client, stop, err := e.startServer(ctx, e.limited)
	if err != nil {
		return outcome{}, err
	}
	defer stop()

	o := outcome{capacity: capacity}
	if r.locked {
		o.Tally, err = e.lock(ctx, client, queryPath(r.query), r.load*capacity)
		if err != nil {
			return outcome{}, err
		}
		sent := o.Served + o.Refused + o.Failed
		o.target = "all of the cached route"
		o.inTime = fmt.Sprintf("%d of %d", o.Served, sent)
		o.met = o.Served == sent
		return o, ctx.Err()
	}
	warmUp := client.Load(ctx, queryPath(r.query), calmLoad*capacity, e.warmUp)
	o.Tally = client.Load(ctx, queryPath(r.query), r.load*capacity, e.length)
	goodput := 100 * float64(o.Served) / (capacity * e.length.Seconds())
	o.inTime = fmt.Sprintf("%.1f%%", goodput)
	if r.load < 1 {
		o.Refused += warmUp.Refused // The warm-up has the same load, so it may refuse nothing either.
		o.target = "none refused"
		o.met = o.Refused == 0 && o.Served > 0
	} else {
		o.target = fmt.Sprintf("%d%% of capacity", leastGoodput)
		o.met = goodput >= leastGoodput
	}
	return o, ctx.Err()
}

// lock loads both routes, and locks the table after the warm-up. It returns what came
// of the cached route's requests from then on.
func (e *experiment) lock(ctx context.Context, client *openloop.Client, path string, rate float64) (*openloop.Tally, error) {
	var wg sync.WaitGroup
	wg.Go(func() { client.Load(ctx, path, rate, e.warmUp+lockLength+afterLock) })
	client.Load(ctx, cachedPath, cachedRate, e.warmUp)
	var cached *openloop.Tally
	wg.Go(func() { cached = client.Load(ctx, cachedPath, cachedRate, lockLength+afterLock) })
	err := execute(ctx, e.database, fmt.Sprintf("BEGIN; LOCK TABLE item; SELECT pg_sleep(%g); COMMIT", lockLength.Seconds()))
	wg.Wait()
	return cached, err
}

// capacity returns the queries a second that a server with no limit can answer.
func (e *experiment) capacity(ctx context.Context, query time.Duration) (float64, error) {
	if known, ok := e.capacities[query]; ok {
		return known, nil
	}
	client, stop, err := e.startServer(ctx, false)
	if err != nil {
		return 0, err
	}
	defer stop()
	var best float64
	for range 3 { // Connecting and other processes can only make the capacity seem lower.
		best = max(best, client.Capacity(queryPath(query), 2*poolSize, time.Second))
	}
	if best == 0 {
		return 0, errors.New("the server answered no query in time")
	}
	if e.capacities == nil {
		e.capacities = map[time.Duration]float64{}
	}
	e.capacities[query] = best
	return best, nil
}

// startServer runs this program as a server, and returns a client of it.
func (e *experiment) startServer(ctx context.Context, limited bool) (_ *openloop.Client, stop func(), _ error) {
	program, err := os.Executable()
	if err != nil {
		return nil, nil, err
	}
	addr, err := process.FreeAddr()
	if err != nil {
		return nil, nil, err
	}
	server, err := process.Start(ctx, addr, program, "-serve", addr, "-database", e.database, fmt.Sprint("-adaptive=", limited))
	if err != nil {
		return nil, nil, err
	}
	client := openloop.NewClient(addr)
	return client, func() {
		server.Stop()
		client.Close()
	}, nil
}

// execute runs statements on a connection of their own.
func execute(ctx context.Context, database, statements string) error {
	conn, err := pgx.Connect(ctx, database)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	_, err = conn.Exec(ctx, statements)
	return err
}
