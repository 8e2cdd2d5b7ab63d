package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	medianMillis metric = "median"
	tailMillis   metric = "99th percentile"

	distance = time.Millisecond
)

// latency measures how long a decision takes with a Redis that is some way off.
func (b *bench) latency(ctx context.Context, r *report) error {
	server, err := startRedis(ctx)
	if err != nil {
		return err
	}
	defer server.stop()
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	defer listener.Close()
	go relay(ctx, listener, server.client.Options().Addr)
	far := redis.NewClient(&redis.Options{Addr: listener.Addr().String()})
	defer far.Close()

	field := b.chosen([]*contestant{sluiceBucket, sluiceWindow, redisRate, ulule})
	rates, times := newTable("Thousands of decisions a second", field), newTable("A decision (ms)", field)
	for _, callers := range []int{1, min(16, b.callers), b.callers} {
		title := plural(callers, "caller")
		got, err := b.interleave(ctx, "Latency, "+title, field, func(c *contestant) (figures, error) {
			if err := server.restore(ctx, nil); err != nil {
				return nil, err
			}
			return b.latencyTurn(far, c, load{callers: callers, keys: b.redisKeys, left: clientLimit - 1})
		})
		if err != nil {
			return err
		}
		rates.add(title, 1, got.column(thousands))
		times.add(title+", median", 2, got.column(medianMillis))
		times.add("99th percentile", 2, got.column(tailMillis))
	}
	r.print("Latency", fmt.Sprintf("A relay in the same process holds each request to Redis for %v.", distance), rates, times)
	return nil
}

func (b *bench) latencyTurn(rdb redis.UniversalClient, c *contestant, l load) (_ figures, err error) {
	limit, _ := l.limit(c)
	e, err := c.onRedis(b, rdb, limit)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, e.close()) }()
	if err := together(l.callers, func(worker int) error { return e.expect(c.client(l.keys+worker), true) }); err != nil {
		return nil, err
	}
	var mu sync.Mutex
	var times []time.Duration
	timed := &entry{decide: func(who client) (bool, error) {
		start := time.Now()
		allowed, err := e.decide(who)
		took := time.Since(start)
		mu.Lock()
		defer mu.Unlock()
		times = append(times, took)
		return allowed, err
	}}
	n, took, err := b.drive(timed, l, c.shuffled(0, l.keys, l.keys))
	if err != nil {
		return nil, err
	}
	slices.Sort(times)
	return figures{thousands: float64(n) / took.Seconds() / 1000, medianMillis: 1000 * times[n/2].Seconds(), tailMillis: 1000 * times[n*99/100].Seconds()}, nil
}

// relay joins each connection to addr, and delays what the client sends, until listener is closed.
func relay(ctx context.Context, listener net.Listener, addr string) {
	for {
		near, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			defer near.Close()
			far, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
			if err != nil {
				return
			}
			defer far.Close()
			go func() { _, _ = io.Copy(near, far) }() // a failure shows at the client
			_, _ = io.Copy(far, delayed{near})
		}()
	}
}

// A delayed reader holds each read for the distance. A client sends nothing
// more on a connection until it has its answer, so the delays do not add up.
type delayed struct{ r io.Reader }

func (d delayed) Read(p []byte) (int, error) {
	defer time.Sleep(distance)
	return d.r.Read(p)
}
