package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/store/memstore"
)

const (
	bytesEach  metric = "bytes a key"
	growPause  metric = "pause in growth"
	fewNanos   metric = "ns among few keys"
	manyNanos  metric = "ns among many keys"
	knownNanos metric = "ns for a recent key, when full"
	newNanos   metric = "ns for a new key, when full"
	fullPause  metric = "pause up to and in eviction"

	memoryLimit = 100
)

// memory measures how a limiter's size and speed change with its number of keys.
func (b *bench) memory(ctx context.Context, r *report) error {
	field := slices.DeleteFunc(b.inMemory(), func(c *contestant) bool { return c == httprateDirect }) // it has httprate's store
	got, err := b.interleave(ctx, "memory", field, b.memoryTurn)
	if err != nil {
		return err
	}
	few, many := plural(b.clients, "key"), plural(b.manyKeys, "key")
	sizes, speeds := newTable("Size", field[1:]), newTable("A decision (ns)", field[1:])
	pauses := newTable("Longest decision (ms)", field)
	sizes.add("Bytes a key, at "+many, 0, got.column(bytesEach))
	speeds.add(few, 0, got.column(fewNanos))
	speeds.add(many, 0, got.column(manyNanos))
	speeds.add("Full, a recent key", 0, got.column(knownNanos))
	speeds.add("Full, a new key", 0, got.column(newNanos))
	pauses.add("Growing to "+many, 2, got.column(growPause))
	pauses.add("Filling up, then evicting", 2, got.column(fullPause))
	r.print("Keys in memory", fmt.Sprintf("Each key has made one request of %d. A decision is the library's own call, "+
		"without HTTP, for the second request of %s in random order. Only Sluice is set up with a cap, so only it "+
		"gets full. The longest decision includes the scheduler's and the collector's pauses: see the row with no limiter.",
		memoryLimit, few), sizes, speeds, pauses)

	for i, size := range []float64{64, 96} {
		c := ours[i]
		growth := func(m metric) float64 { return got.get(c, m) / got.get(c, fewNanos) }
		r.target("Memory for each key, at "+many, c, got.get(c, bytesEach), atMost(size, " bytes"))
		r.target("A decision at "+many+", against "+few, c, growth(manyNanos), atMost(2, "×"))
		r.target("The same with the store full, a recent key", c, growth(knownNanos), atMost(2, "×"))
		r.target("The same with the store full, a new key", c, growth(newNanos), atMost(2, "×"))
		r.target("Longest pause in growth or eviction", c, math.Max(got.get(c, growPause), got.get(c, fullPause)), atMost(1, " ms"))
	}
	return nil
}

func (b *bench) memoryTurn(c *contestant) (figures, error) {
	few, err := b.atSize(c, b.clients)
	if err != nil {
		return nil, err
	}
	many, err := b.atSize(c, b.manyKeys)
	if err != nil {
		return nil, err
	}
	f := figures{fewNanos: few[nanos], manyNanos: many[nanos], bytesEach: many[bytesEach], growPause: many[growPause]}
	if c.ours {
		full, err := b.whenFull(c)
		if err != nil {
			return nil, err
		}
		maps.Copy(f, full)
	}
	return f, nil
}

// atSize measures a new limiter with so many keys, and checks that it kept them.
func (b *bench) atSize(c *contestant, keys int) (_ figures, err error) {
	sample := c.shuffled(0, keys, b.clients)
	empty := liveHeap()
	e, err := c.inMemory(memoryLimit)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, e.close()) }()
	longest, err := fill(c, e, 0, keys)
	if err != nil {
		return nil, err
	}
	size := (liveHeap() - empty) / float64(keys)
	each, err := timeDecisions(e, sample)
	if err != nil {
		return nil, err
	}
	if c != baseline {
		for _, client := range sample[:100] {
			if err := e.expectLeft(client, memoryLimit-2); err != nil {
				return nil, err
			}
		}
	}
	return figures{nanos: each, bytesEach: size, growPause: millis(longest)}, nil
}

// whenFull measures Sluice once every new key costs an old one.
func (b *bench) whenFull(c *contestant) (figures, error) {
	limit := core.TokenBucket(memoryLimit, window)
	if c == sluiceWindow {
		limit = core.SlidingWindow(memoryLimit, window)
	}
	counters := memstore.New(memstore.Config{MaxBytes: b.maxBytes})
	e, err := sluiceEntry(counters, core.Rule{Name: "api", Limit: limit})
	if err != nil {
		return nil, err
	}
	keys, longest := 0, time.Duration(0)
	for evicted := uint64(0); evicted < uint64(b.clients)*99/100; keys += b.clients {
		if keys+2*b.clients > 1<<24 {
			return nil, errors.New("the addresses ran out before the store was full")
		}
		before := counters.Stats().Evictions
		pause, err := fill(c, e, keys, keys+b.clients)
		if err != nil {
			return nil, err
		}
		longest, evicted = max(longest, pause), counters.Stats().Evictions-before
	}
	fresh, err := timeDecisions(e, c.shuffled(keys, b.clients, b.clients))
	if err != nil {
		return nil, err
	}
	known, err := timeDecisions(e, c.shuffled(keys-b.clients, 2*b.clients, b.clients))
	return figures{newNanos: fresh, knownNanos: known, fullPause: millis(longest)}, err
}

// fill makes one request for each client in a range, and returns the longest that any took.
func fill(c *contestant, e *entry, from, to int) (longest time.Duration, _ error) {
	for i := from; i < to; i++ {
		client, start := c.client(i), time.Now()
		if err := e.expect(client, true); err != nil {
			return 0, err
		}
		longest = max(longest, time.Since(start))
	}
	return longest, nil
}

func millis(d time.Duration) float64 { return d.Seconds() * 1000 }

// shuffled returns n of the count clients from first on, the same for all contestants.
func (c *contestant) shuffled(first, count, n int) []client {
	clients := make([]client, n)
	for i, offset := range rand.New(rand.NewPCG(1, 2)).Perm(count)[:n] {
		clients[i] = c.client(first + offset)
	}
	return clients
}

func timeDecisions(e *entry, clients []client) (float64, error) {
	runtime.GC()
	start := time.Now()
	for _, client := range clients {
		if err := e.expect(client, true); err != nil {
			return 0, err
		}
	}
	return nanosEach(time.Since(start), len(clients)), nil
}

// liveHeap returns the bytes in use, once pools are empty and an earlier limiter
// that has a finalizer, as ulule's does, has gone.
func liveHeap() float64 {
	for range 3 {
		runtime.GC()
		time.Sleep(time.Millisecond)
	}
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}
