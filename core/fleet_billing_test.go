package core_test

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/store/redisstore"
	"github.com/sluice/sluice/core/strategy"
	"github.com/sluice/sluice/internal/redistest"
)

// These tests make Redis fail, and so run on the real clock.

var (
	billingRequests = flag.Int("billing.requests", 4000, "how many requests TestChargesAddUpAcrossTheFleet makes")
	billingSeed     = flag.Uint64("billing.seed", 1, "its seed")
)

func storeAt(t *testing.T, addr string, timeout time.Duration) *redisstore.Store {
	rdb := redis.NewClient(&redis.Options{Addr: addr})
	shared := redisstore.New(rdb, redisstore.Config{Timeout: timeout})
	t.Cleanup(func() { _, _ = shared.Close(), rdb.Close() })
	return shared
}

func (d door) awaitRedis() {
	d.t.Helper()
	redistest.Eventually(d.t, "Redis to catch up", func() bool {
		shared := d.Limiter().Stats().Shared
		return !shared.Degraded && shared.Backlog == 0
	})
}

const reserved = 5

// A call is one request of the load, and what its handler does.
type call struct {
	org     int
	ending  string
	settles bool
	used    int64 // the truth, which the handler reports
}

func randomCall(r *rand.Rand, orgs int) call {
	c := call{org: r.IntN(orgs), ending: "ok", settles: r.IntN(2) == 0, used: reserved}
	switch n := r.IntN(100); {
	case n < 20:
		c.ending, c.used = "error", 0
	case n < 23:
		c.ending, c.used = "panic", 0
	case n < 26:
		c.ending = "leave"
	case n < 27:
		c.ending = "timeout"
	}
	if c.settles {
		c.used = r.Int64N(2 * reserved)
	}
	return c
}

// serve sends the call through the gate, and adds to total what its handler has used.
func (c call) serve(d door, total *atomic.Int64) {
	ctx, leave := context.WithCancel(context.Background())
	defer leave()
	defer func() {
		if cause := recover(); cause != nil && cause != any(c) {
			panic(cause)
		}
	}()
	r := httptest.NewRequestWithContext(ctx, http.MethodGet, "/"+c.ending, nil)
	r.Header.Set("X-Org", fmt.Sprint(c.org))
	refused := d.Serve(httptest.NewRecorder(), r, plainAdapter{func(_ http.ResponseWriter, r *http.Request) int {
		total.Add(c.used)
		if c.ending == "timeout" {
			<-r.Context().Done()
		}
		if c.settles {
			d.must(core.Settle(r.Context(), "units", c.used))
		}
		switch c.ending {
		case "ok":
			return http.StatusOK
		case "panic":
			panic(c)
		case "leave":
			leave()
		}
		return http.StatusInternalServerError
	}})
	if refused != nil && refused.Reason != core.ReasonTimeout {
		d.t.Errorf("%+v: %v", c, refused)
	}
}

func TestChargesAddUpAcrossTheFleet(t *testing.T) {
	const orgs, workers = 10, 32
	random, calls := rand.New(rand.NewPCG(*billingSeed, 0)), make([]call, *billingRequests)
	var planned [orgs]int64
	for i := range calls {
		calls[i] = randomCall(random, orgs)
		planned[calls[i].org] += calls[i].used
	}
	orgOf := func(text string) (org int) {
		_, _ = fmt.Sscan(text, &org)
		return org
	}
	// Each has room for its calls and for what is reserved meanwhile, and a month that is far from over.
	startDay := (time.Now().UTC().Day()+13)%28 + 1
	limitOf := func(org int) core.Limit {
		return core.Calendar(planned[org]+workers*reserved, core.Month, time.UTC).StartDay(startDay)
	}
	thresholds := []float64{0.4, 0.8}
	rules := []core.Rule{{
		Name: "units", Key: core.ShownAs("org", core.ByHeader("X-Org")), Limit: limitOf(0),
		LimitFor: func(r *core.Request) core.Limit {
			if r.HTTP == nil {
				return limitOf(orgOf(r.Parts["org"]))
			}
			return limitOf(orgOf(r.HTTP.Header.Get("X-Org")))
		},
		Cost: costOf(reserved), Settle: true, Refund: failed, WarnAt: thresholds,
	}, {Name: "deadline", Routes: []string{"/timeout"}, Limit: core.Unlimited(), Timeout: 5 * time.Millisecond}}

	var used, billed [orgs]atomic.Int64
	var charges, next atomic.Int64
	var warned sync.Map
	// Write-back goes key by key, so until it is done a reservation can look as if it were kept.
	var unwritten atomic.Int64
	config := core.Config{
		OnCharge: func(_ context.Context, c core.Charge) {
			if c.Rule == "units" {
				charges.Add(1)
				billed[orgOf(c.Parts["org"])].Add(c.Cost)
			}
		},
		OnWarn: func(_ context.Context, w core.Warning) {
			if _, again := warned.LoadOrStore(fmt.Sprint(w.Client, w.Threshold), true); again {
				t.Errorf("a second warning: %+v", w)
			}
			if truth := used[orgOf(w.Parts["org"])].Load(); w.Used > truth+unwritten.Load() || float64(w.Used)/float64(w.Capacity) < w.Threshold {
				t.Errorf("with %d really used: %+v", truth, w)
			}
		},
	}
	server := redistest.Start(t)
	var replicas [2]door
	for i := range replicas {
		config.Store = storeAt(t, server.Addr, 0)
		replicas[i] = newDoor(t, config, rules...)
	}
	load := func(until int) {
		var wg sync.WaitGroup
		for range workers {
			wg.Go(func() {
				for i := int(next.Add(1) - 1); i < until; i = int(next.Add(1) - 1) {
					calls[i].serve(replicas[i%2], &used[calls[i].org])
				}
			})
		}
		wg.Wait()
		next.Store(int64(until))
	}

	// Redis freezes under load, and stays so while the tenants pass their first threshold.
	var running sync.WaitGroup
	running.Go(func() { load(len(calls) * 6 / 10) })
	for next.Load() < int64(len(calls)*3/10) {
		time.Sleep(time.Millisecond)
	}
	unwritten.Store(2 * workers * reserved)
	server.Freeze()
	thaw := time.AfterFunc(time.Second, server.Thaw) // well before the calls that are out would be in doubt
	running.Wait()
	if thaw.Stop() {
		server.Thaw()
	}
	load(len(calls) * 8 / 10)
	for _, d := range replicas {
		d.awaitRedis()
		if d.Limiter().Stats().Shared.Errors == 0 {
			t.Error("a replica has not noticed the blip")
		}
	}
	unwritten.Store(0)
	load(len(calls))

	equal(t, "charges", charges.Load(), int64(len(calls)))
	for org := range orgs {
		replicas[0].awaitRedis()
		replicas[1].awaitRedis()
		name := fmt.Sprint("org=", org)
		equal(t, name+" was billed", billed[org].Load(), used[org].Load())
		equal(t, name+" in Redis", replicas[org%2].peek("units", &core.Request{Parts: map[string]string{"org": fmt.Sprint(org)}}).Used, used[org].Load())
		for _, share := range thresholds {
			if _, ok := warned.Load(fmt.Sprint(name, share)); !ok {
				t.Errorf("%s was not warned at %v", name, share)
			}
		}
	}
	t.Logf("%d requests; org=0 used %d", len(calls), used[0].Load())
}

func TestAnOutagePutsWarningsOff(t *testing.T) {
	t.Parallel()
	server, b := redistest.Start(t), &books{t: t}
	d := newDoor(t, b.hook(core.Config{Store: storeAt(t, server.Addr, 0)}),
		core.Rule{Name: "api", Limit: core.FixedWindow(3, day), Refund: failed, WarnAt: []float64{1}},
		core.Rule{Name: "open", Limit: core.FixedWindow(9, day), OnStoreError: core.FailOpen, WarnAt: []float64{1}},
	)
	d.admitted(client, 1, 200)
	server.Freeze()
	d.admitted(client, 1, 500)
	equal(t, "admitted", d.admitted(client, 3, 200), 2)
	server.Thaw()
	equal(t, "uncounted", fmt.Sprint(b.charges[6].Uncounted, b.charges[7].Uncounted), "false true")
	b.charged("api=1 open=1 api=0 open=1 api=1 open=1 api=1 open=1")
	b.warned("")

	d.awaitRedis()
	equal(t, "admitted", d.admitted(client, 2, 200), 0)
	b.warned("1@3") // though no request of the key is allowed any more
}

func TestAWarningOutlastsALostReply(t *testing.T) {
	t.Parallel()
	server, b := redistest.Start(t), &books{t: t}
	proxy := redistest.StartProxy(t, server)
	shared := storeAt(t, proxy.Addr, 10*time.Second)
	rule := core.Rule{Name: "api", Limit: core.FixedWindow(100, day), WarnAt: []float64{0.01}}
	d := newDoor(t, b.hook(core.Config{Store: claimLoser{shared, sync.OnceFunc(proxy.LoseReply)}}), rule)
	other := newDoor(t, b.hook(core.Config{Store: storeAt(t, server.Addr, 10*time.Second)}), rule)

	d.admitted(client, 1, 200)
	other.admitted(client, 1, 200)
	b.warned("") // the first replica holds the mark, and does not know it
	d.awaitRedis()
	d.admitted(client, 2, 200)
	b.warned("0.01@3")
}

// A claimLoser calls lose before each claim of a warning's mark.
type claimLoser struct {
	*redisstore.Store
	lose func()
}

func (s claimLoser) Apply(ctx context.Context, ops []store.Op, results []strategy.Decision) error {
	if ops[0].Verb == strategy.Spend && strings.Contains(ops[0].Counter.Name(), ":warned") {
		s.lose()
	}
	return s.Store.Apply(ctx, ops, results)
}
