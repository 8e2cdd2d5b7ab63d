package redisstore_test

import (
	"context"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/store/redisstore"
)

const roundTrip = 10 * time.Millisecond

// ran returns how often the server has run a command since resetStats.
func (w *wire) ran(command string) int { return w.stat("cmdstat_" + command + ":calls=") }

// extra returns n on Redis 6.0, where each call tries a SET with PXAT and then
// looks at the expiry of what it has written, and otherwise 0.
func (w *wire) extra(n int) int {
	if strings.Contains(w.Info(context.Background(), "server").Val(), "redis_version:6.0.") {
		return n
	}
	return 0
}

func (w *wire) stat(label string) int { return stat(w.Client, label) }

// stat returns the number after label in INFO, or 0.
func stat(client *redis.Client, label string) int {
	match := regexp.MustCompile(label + `(\d+)`).FindStringSubmatch(client.Info(context.Background(), "all").Val())
	if match == nil {
		return 0
	}
	n, _ := strconv.Atoi(match[1])
	return n
}

func (w *wire) resetStats(t *testing.T) {
	want(t, "CONFIG RESETSTAT", w.ConfigResetStat(t.Context()).Err(), nil)
}

// occupy keeps every worker of s out for a round trip, with checks that write
// nothing, so that what comes next must queue.
func (w *wire) occupy(t *testing.T, s store.Store) (wait func()) {
	check := spend(thousand, "occupier")
	check.Cost = 0
	send := func() {
		if _, err := apply(t.Context(), s, check); err != nil {
			t.Error(err)
		}
	}
	send() // loads the script
	w.resetStats(t)
	w.slow(roundTrip)
	var wg sync.WaitGroup
	for range redisstore.MaxWorkers {
		wg.Go(send)
		synctest.Wait()
	}
	return wg.Wait
}

func TestLoneCallerMakesOneCallAtOnce(t *testing.T) {
	onWire(t, func(t *testing.T, w *wire) {
		r := newReplica(t, w.Client, impatient,
			perUser("second", core.TokenBucket(10, time.Second)),
			perUser("day", core.Calendar(100, core.Day, time.UTC)),
			core.Rule{Name: "service", Limit: core.SlidingWindow(1000, time.Minute), Key: core.Global()})
		r.enter("u")
		w.resetStats(t)
		want(t, "wait", timed(func() { r.enter("u") }), 0)
		for command, n := range map[string]int{"evalsha": 1, "eval": 0, "mget": 1, "set": 3 + w.extra(1)} {
			want(t, command, w.ran(command), n)
		}
	})
}

func TestQueuedRequestsShareACall(t *testing.T) {
	for requests, calls := range map[int]int{100: 1, redisstore.MaxBatchOps: 1, redisstore.MaxBatchOps + 1: 2, 1000: 4} {
		t.Run(fmt.Sprint(requests), func(t *testing.T) {
			onWire(t, func(t *testing.T, w *wire) {
				s := open(t, w.Client, impatient)
				defer w.occupy(t, s)()
				var sum atomic.Int64
				together(requests, func(int) {
					got, err := apply(t.Context(), s, spend(thousand, "k"))
					want(t, "error", err, nil)
					sum.Add(got[0].Used)
				})
				want(t, "the sum of each caller's own count", int(sum.Load()), requests*(requests+1)/2)
				want(t, "calls", w.ran("evalsha")-redisstore.MaxWorkers, calls)
				want(t, "reads", w.ran("mget")-redisstore.MaxWorkers, calls)
				want(t, "writes", w.ran("set"), calls+w.extra(calls))
				want(t, "keys read", w.stat(`keyspace_hits:`)+w.stat(`keyspace_misses:`)-redisstore.MaxWorkers, calls+w.extra(calls))
			})
		})
	}
}

func TestQueueIsBounded(t *testing.T) {
	onWire(t, func(t *testing.T, w *wire) {
		s := open(t, w.Client, impatient)
		defer w.occupy(t, s)()

		// A request whose caller has left keeps its place until a worker comes.
		for range redisstore.MaxQueue {
			ctx, cancel := context.WithCancel(t.Context())
			_, err := apply(cancelOnWait{ctx, cancel}, s, spend(thousand, "k"))
			want(t, "a queued request's error", err, context.Canceled)
		}
		var err error
		want(t, "wait", timed(func() { _, err = apply(t.Context(), s, spend(thousand, "k")) }), 0)
		want(t, "error", fmt.Sprint(err), "redisstore: too many requests are waiting for Redis")

		time.Sleep(2 * roundTrip)
		want(t, "calls for callers that left", w.ran("evalsha")-redisstore.MaxWorkers, 0)
		got, err := apply(t.Context(), s, spend(thousand, "k"))
		want(t, "error once there is room", err, nil)
		want(t, "used", got[0].Used, 1)
	})
}

// cancelOnWait is a context that ends as soon as somebody waits for it.
type cancelOnWait struct {
	context.Context
	cancel context.CancelFunc
}

func (c cancelOnWait) Done() <-chan struct{} {
	c.cancel()
	return c.Context.Done()
}

func TestLargestBatch(t *testing.T) {
	onWire(t, func(t *testing.T, w *wire) {
		s := open(t, w.Client, impatient)
		var ops []store.Op
		for i := range 4097 {
			ops = append(ops, spend(thousand, fmt.Sprint(i)))
		}
		_, err := apply(t.Context(), s, ops...)
		want(t, "error", fmt.Sprint(err), "redisstore: a batch has 4097 operations, and the most is 4096")
		_, err = apply(t.Context(), s, ops[1:]...)
		want(t, "error", err, nil)
		want(t, "keys", len(w.keys()), 4096)
	})
}
