package main

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/core"
)

const (
	thousands  metric = "thousands a second"
	redisCPU   metric = "µs of Redis's CPU"
	roundTrips metric = "round trips"
)

// A load is one case on Redis. Every key has made a request before it starts.
type load struct {
	title         string
	sluice        *contestant
	callers, keys int
	// left is how many more requests each key may make. If it is 0, all are refused.
	left int
	goal goal // against redis_rate
}

// limit returns c's limit under the load, and how much of it a key has spent. A
// sliding window is filled for real. The others' state has one size, however much is spent.
func (l load) limit(c *contestant) (limit, spent int) {
	if c == sluiceWindow {
		return 100, 100 - l.left
	}
	return l.left + 1, 1
}

func (b *bench) loads() []load {
	keys := plural(b.redisKeys, "key")
	return []load{
		{keys, sluiceBucket, b.callers, b.redisKeys, 1000, atLeast(3, "×").aim(5)},
		{keys + ", taking the last 10 of 100", sluiceWindow, b.callers, b.redisKeys, 10, atLeast(1.5, "×")},
		{keys + ", refused at 100 of 100", sluiceWindow, b.callers, b.redisKeys, 0, atLeast(1.5, "×")},
		{"one key, allowed", sluiceBucket, b.callers, 1, plenty, atLeast(10, "×")},
		{"one key, refused", sluiceBucket, b.callers, 1, 0, atLeast(40, "×")},
		{"one caller, " + keys, sluiceBucket, 1, b.redisKeys, 1000, atLeast(0.85, "×")},
	}
}

// redis measures decisions on a Redis of its own.
func (b *bench) redis(ctx context.Context, r *report) error {
	server, err := startRedis(ctx)
	if err != nil {
		return err
	}
	defer server.stop()

	field := b.chosen([]*contestant{sluiceBucket, sluiceWindow, redisRate, ulule})
	rates, cpu := newTable("Thousands of decisions a second", field), newTable("Redis's CPU for each decision (µs)", field)
	for i, l := range b.loads() {
		prepared := map[*contestant]snapshot{}
		got, err := b.interleave(ctx, "Redis, "+l.title, b.chosen([]*contestant{l.sluice, redisRate, ulule}), func(c *contestant) (_ figures, err error) {
			if prepared[c] == nil {
				if prepared[c], err = b.prepare(ctx, server, c, l); err != nil {
					return nil, err
				}
			}
			if err := server.restore(ctx, prepared[c]); err != nil {
				return nil, err
			}
			return b.redisTurn(ctx, server, c, l)
		})
		if err != nil {
			return err
		}
		rates.add(l.title, 1, got.column(thousands))
		cpu.add(l.title, 2, got.column(redisCPU))
		r.target("Redis, "+l.title+" (against redis_rate)", l.sluice, got.get(l.sluice, thousands)/got.get(redisRate, thousands), l.goal)
		if i == 0 || l.keys == 1 && l.left > 0 || l.callers == 1 {
			r.chart("Redis, "+l.title, "thousands of decisions a second (more is better)", field, got.column(thousands))
		}
	}

	got, err := b.interleave(ctx, "Redis, three rules", b.chosen([]*contestant{sluiceBucket, redisRate, ulule}), func(c *contestant) (figures, error) {
		return b.threeRules(ctx, server, c)
	})
	if err != nil {
		return err
	}
	trips := newTable("Round trips for each request", field)
	trips.add("Three rules", 2, got.column(roundTrips))
	r.target("Round trips for three rules", sluiceBucket, got.get(sluiceBucket, roundTrips), atMost(1, ""))
	r.print("On Redis", fmt.Sprintf("Redis %s on loopback, with go-redis's default options and %d goroutines, except for "+
		"one caller. Each turn has a new limiter and the same data in Redis, and takes the keys in order.",
		server.version, b.callers), rates, cpu, trips)
	return nil
}

// prepare spends what the load says of each key, and returns the data that results.
func (b *bench) prepare(ctx context.Context, server *redisServer, c *contestant, l load) (_ snapshot, err error) {
	if err := server.restore(ctx, nil); err != nil {
		return nil, err
	}
	patient := *b
	patient.redisTimeout = time.Minute // this part is not measured
	limit, spent := l.limit(c)
	e, err := c.onRedis(&patient, server.client, limit)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, e.close()) }()
	for range spent { // pass by pass, so that each request has its own time and its own entry
		if err := together(b.callers, func(worker int) error {
			for i := worker; i < l.keys; i += b.callers {
				if err := e.expect(c.client(i), true); err != nil {
					return err
				}
			}
			return ctx.Err()
		}); err != nil {
			return nil, err
		}
	}
	return server.snapshot(ctx)
}

func (b *bench) redisTurn(ctx context.Context, server *redisServer, c *contestant, l load) (_ figures, err error) {
	limit, _ := l.limit(c)
	e, err := c.onRedis(b, server.client, limit)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, e.close()) }()
	clients := c.shuffled(0, l.keys, l.keys)
	// Connections are opened and scripts loaded on other keys, before the clock starts.
	if err := together(l.callers, func(worker int) error { return e.expect(c.client(l.keys+worker), true) }); err != nil {
		return nil, err
	}

	before, err := server.usage(ctx)
	if err != nil {
		return nil, err
	}
	n, took, err := b.drive(e, l, clients)
	if err != nil {
		return nil, err
	}
	after, err := server.usage(ctx)
	if err != nil {
		return nil, err
	}
	if l.left < plenty {
		if err := b.checkShared(server.client, c, l, clients[0], (n+l.keys-1)/l.keys); err != nil {
			return nil, err
		}
	}
	return figures{thousands: float64(n) / took.Seconds() / 1000, redisCPU: nanosEach(after.cpu-before.cpu, n) / 1000}, nil
}

// drive asks for the load's verdicts for one turn, on the clients in order, and
// returns how many it got.
func (b *bench) drive(e *entry, l load, clients []client) (int, time.Duration, error) {
	var next, made atomic.Int64
	var over atomic.Bool
	start := time.Now()
	defer time.AfterFunc(b.duration, func() { over.Store(true) }).Stop()
	err := together(l.callers, func(int) error {
		n := int64(0)
		defer func() { made.Add(n) }()
		for ; n == 0 || !over.Load(); n++ {
			i := int(next.Add(1) - 1)
			if l.left > 0 && i/l.keys >= l.left {
				break
			}
			if err := e.expect(clients[i%l.keys], l.left > 0); err != nil {
				return err
			}
		}
		return nil
	})
	return int(made.Load()), time.Since(start), err
}

// checkShared returns an error unless another replica finds in Redis that a
// client has made so many requests under the load.
func (b *bench) checkShared(rdb redis.UniversalClient, c *contestant, l load, client client, made int) error {
	limit, _ := l.limit(c)
	other, err := c.onRedis(b, rdb, limit)
	if err != nil {
		return err
	}
	return errors.Join(other.expectLeft(client, max(l.left-made, 0)), other.close())
}

// threeRules counts Redis's reads while one caller applies three limits to each request.
func (b *bench) threeRules(ctx context.Context, server *redisServer, c *contestant) (_ figures, err error) {
	const requests = 100
	if err := server.restore(ctx, nil); err != nil {
		return nil, err
	}
	var e *entry
	keys := []client{c.client(0)}
	if c.ours {
		e, err = b.sluiceOnRedis(server.client,
			core.Rule{Name: "ip", Limit: core.TokenBucket(requests+1, window)},
			core.Rule{Name: "daily", Limit: core.SlidingWindow(1000, window)},
			core.Rule{Name: "service", Limit: core.FixedWindow(plenty, window), Key: core.Global()})
	} else { // a peer's call takes one key
		e, err = c.onRedis(b, server.client, requests+1)
		keys = append(keys, c.client(1), c.client(2))
	}
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, e.close()) }()

	var before usage
	for i := range requests + 1 {
		if i == 1 { // the first has loaded the script
			if before, err = server.usage(ctx); err != nil {
				return nil, err
			}
		}
		for _, key := range keys {
			if err := e.expect(key, true); err != nil {
				return nil, err
			}
		}
	}
	after, err := server.usage(ctx)
	if err != nil {
		return nil, err
	}
	reads := after.reads - before.reads - 1 // less the one that asks
	return figures{roundTrips: float64(reads) / requests}, e.expect(keys[0], false)
}
