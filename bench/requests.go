package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"net/http"
	"runtime"
	"slices"
	"sync"
	"time"
)

const (
	nanos  metric = "ns"
	allocs metric = "allocations"

	// batchSize requests are made before the clock starts. They stay in the cache.
	batchSize = 64

	clientLimit = 100
)

// ballast stands for the rest of a service's heap. Without it the collector would
// hardly rest, and least for the contestant that keeps the least.
func ballast() []byte { return make([]byte, 32<<20) }

// timesLess returns how many times less than a peer's time ours is.
func timesLess(ours, peer float64) float64 {
	if min(ours, peer) <= 0 {
		return 0 // noise has swamped the figures, which then show nothing
	}
	return peer / ours
}

// requests measures what a limiter adds to a request that it allows.
func (b *bench) requests(ctx context.Context, r *report) error {
	defer runtime.KeepAlive(ballast())

	field := b.inMemory()
	times, counts := newTable("Added (ns)", field[1:]), newTable("Allocations added", field[1:])
	for _, router := range routers {
		for _, clients := range []int{1, b.clients} {
			title := router.name + ", " + plural(clients, "client")
			got, err := b.interleave(ctx, title, router.on(field), func(c *contestant) (figures, error) {
				return b.requestTurn(c, router, clients)
			})
			if err != nil {
				return err
			}
			added := func(m metric) column {
				return func(c *contestant) float64 { return got.get(c, m) - got.get(baseline, m) }
			}
			times.add(title, 0, added(nanos))
			counts.add(title, 1, added(allocs))
			r.requestTargets(title, added(nanos), added(allocs))
			if clients > 1 {
				r.chart(title, "ns added to a request (less is better)", field[1:], added(nanos))
			}
		}
	}
	r.print("Added to a request", fmt.Sprintf("One rule by IP, with headers, on one goroutine beside a heap of 32 MiB, less the cost of the router "+
		"and a handler that sets Content-Type. Of %s, each has made a request before, and they make %s in random order. "+
		"A peer with no middleware for a router goes through `echo.WrapMiddleware`, or a wrapper for Gin that allocates nothing.",
		plural(b.clients, "client"), plural(b.laps(b.clients, clientLimit)*b.lapSize*batchSize, "request")), times, counts)
	return nil
}

func (r *report) requestTargets(title string, nanos, allocs column) {
	best, least := "", math.NaN()
	for _, c := range contestants {
		if t := nanos(c); !c.ours && c.header != "" && !math.IsNaN(t) && (best == "" || t < least) {
			best, least = c.name, t
		}
	}
	for i, goal := range []goal{atLeast(2.5, "× less").aim(4), atLeast(1.5, "× less")} {
		c := ours[i]
		r.target(fmt.Sprintf("Time added: %s (against %s)", title, best), c, timesLess(nanos(c), least), goal)
		// The runtime's own few allocations must not turn 3 into 3.001.
		r.target("Allocations added: "+title, c, math.Round(10*allocs(c))/10, atMost(3, "").aim(1))
	}
}

func (b *bench) requestTurn(c *contestant, router router, clients int) (figures, error) {
	if err := router.checkLimits(c, newExchange); err != nil {
		return nil, err
	}
	t := traffic{clients: clients, limit: clientLimit, exchange: newExchange, status: http.StatusOK}
	if clients == 1 {
		t.limit = plenty
	}
	return b.timeTraffic(c, router, t)
}

// traffic is the requests of one turn.
type traffic struct {
	clients, limit int
	goroutines     int // 1 if it is 0
	exchange       func(client int) *exchange
	status         int // that each gets, once its client has made one request
}

func (b *bench) timeTraffic(c *contestant, router router, t traffic) (_ figures, err error) {
	e, err := c.inMemory(t.limit)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, e.close()) }()
	handler := router.mount(e)

	for client := range t.clients {
		x := t.exchange(client)
		handler.ServeHTTP(x, x.request)
		if err := x.end(c, http.StatusOK); err != nil {
			return nil, err
		}
	}
	runtime.GC()

	random := rand.New(rand.NewPCG(1, 2))
	anyone := func() *exchange { return t.exchange(random.IntN(t.clients)) }
	var took time.Duration
	timed := func(serve func()) {
		start := time.Now()
		serve()
		took += time.Since(start)
	}
	var mallocs uint64
	counted := func(serve func()) { // this stops the world, so it is not timed
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		serve()
		runtime.ReadMemStats(&after)
		mallocs += after.Mallocs - before.Mallocs
	}
	limit := t.limit
	if t.status != http.StatusOK {
		limit = plenty
	}
	laps, batch := b.laps(t.clients, limit), make([]*exchange, max(t.goroutines, 1)*batchSize)
	steps := max(b.lapSize*batchSize/len(batch), 2)
	for range laps {
		for i := range steps {
			measure := timed
			if i == steps/2 {
				measure = counted
			}
			if err := serveBatch(c, handler, batch, anyone, t.status, measure); err != nil {
				return nil, err
			}
		}
	}
	return figures{nanos: nanosEach(took, laps*(steps-1)*len(batch)), allocs: float64(mallocs) / float64(laps*len(batch))}, nil
}

// laps returns the length of a turn. It is the same for all contestants, however
// fast, because a sliding window's cost depends on how many requests a client has
// made. No client comes near its limit, even by chance.
func (b *bench) laps(clients, limit int) int {
	requests := int(b.duration / time.Microsecond)
	if clients == 1 {
		requests /= 2
	}
	return max(min(requests, clients*(limit/4))/(b.lapSize*batchSize), 1)
}

// serveBatch fills batch with requests, serves them inside measure, and checks that all
// got status. Each batchSize of them have a goroutine.
func serveBatch(c *contestant, handler http.Handler, batch []*exchange, next func() *exchange, status int, measure func(serve func())) error {
	for i := range batch {
		batch[i] = next()
	}
	serve := func(part []*exchange) {
		for _, x := range part {
			handler.ServeHTTP(x, x.request)
		}
	}
	var others sync.WaitGroup
	measure(func() {
		for part := range slices.Chunk(batch[batchSize:], batchSize) {
			others.Go(func() { serve(part) })
		}
		serve(batch[:batchSize])
		others.Wait()
	})
	for _, x := range batch {
		if err := x.end(c, status); err != nil {
			return err
		}
	}
	return nil
}
