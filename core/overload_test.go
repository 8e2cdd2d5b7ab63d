package core_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/netip"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/store/redisstore"
	"github.com/sluice/sluice/internal/logtest"
	"github.com/sluice/sluice/internal/redistest"
)

var overload = core.Rule{Name: "overload", Limit: core.Adaptive()}

func (d door) found() *core.AdaptiveStats { return d.Limiter().Stats().Rules[0].Adaptive }

// flood sends even traffic for so long, and returns how much of it f has served and the gate refused.
func (d door) flood(perSecond int, length time.Duration, f func(_ context.Context, n int) error) (served, refused int) {
	var wg sync.WaitGroup
	var ok, shed atomic.Int64
	for n := range perSecond * int(length.Seconds()) {
		wg.Go(func() {
			err := d.Do(context.Background(), client, func(ctx context.Context) error { return f(ctx, n) })
			if refusal, is := errors.AsType[*core.RefusedError](err); is && refusal.Reason == core.ReasonOverloaded {
				shed.Add(1)
			} else if err == nil {
				ok.Add(1)
			}
		})
		time.Sleep(time.Second / time.Duration(perSecond))
	}
	wg.Wait()
	return int(ok.Load()), int(shed.Load())
}

// workers returns a backend that does 10 requests a second for each worker.
func workers(n int) func(context.Context, int) error {
	pool := make(chan struct{}, n)
	return func(_ context.Context, seed int) error {
		pool <- struct{}{}
		time.Sleep(50*time.Millisecond + time.Duration(rand.New(rand.NewPCG(uint64(seed), 0)).Int64N(int64(100*time.Millisecond))))
		<-pool
		return nil
	}
}

func between[T int | int64 | time.Duration](t *testing.T, what string, got, least, most T) {
	t.Helper()
	if got < least || got > most {
		t.Errorf("%s: got %v, want %v to %v", what, got, least, most)
	}
}

func TestShedRequestIsToldToRetryAndSpendsNothing(t *testing.T) {
	onEachStore(t, func(t *testing.T, d door) {
		held := d.enter(&core.Request{IP: netip.IPv6Loopback()})
		retries := map[time.Duration]bool{}
		for range 20 {
			pass := d.enter(client)
			equal(t, "refusal", fmt.Sprint(pass.Rule, " ", pass.Reason, " ", pass.Status), "overload overloaded 503")
			between(t, "RetryAfter", pass.RetryAfter, time.Second, 5*time.Second)
			retries[pass.RetryAfter.Truncate(time.Second)] = true
		}
		between(t, "different retries", len(retries), 2, 4)
		equal(t, "charges", d.peek("daily", client).Used, 0)
		equal(t, "slots", d.peek("overload", client).Used, 1)
		equal(t, "shed", d.found().Shed[0], 20)
		held.Done(200)
	}, core.Rule{Name: "overload", Limit: core.Adaptive().Max(1)}, core.Rule{Name: "daily", Limit: core.FixedWindow(100, day)})
}

func TestAdaptiveNeedsNoRedis(t *testing.T) {
	server := redistest.Start(t)
	shared := redisstore.New(server.Client(t), redisstore.Config{})
	defer shared.Close()
	rule := core.Rule{Name: "overload", Limit: core.Adaptive().Max(1), Wait: time.Millisecond, OnStoreError: core.FailClosed}
	a, b := newDoor(t, core.Config{Store: shared}, rule), newDoor(t, core.Config{Store: shared}, rule)
	held := a.allows(client, 0)
	b.allows(client, 0).Done(200)
	equal(t, "a second request", a.enter(client).Reason, core.ReasonOverloaded)
	keys, _ := server.Do("keys", "*overload*").StringSlice()
	equal(t, "keys of the rule in Redis", len(keys), 0)
	held.Done(200)
	if calls := shared.Stats().Latency.Count; calls > 1 { // Stats itself checks on a silent server.
		t.Errorf("%d calls to Redis", calls)
	}
}

func TestAdaptiveBesideARuleWhoseRedisHasGone(t *testing.T) {
	server := redistest.Start(t)
	shared := redisstore.New(server.Client(t), redisstore.Config{})
	defer shared.Close()
	server.Kill()
	d := newDoor(t, core.Config{Store: shared},
		core.Rule{Name: "overload", Limit: core.Adaptive().Max(1), Wait: time.Millisecond},
		core.Rule{Name: "daily", Limit: core.FixedWindow(2, day)},
		core.Rule{Name: "strict", Limit: core.FixedWindow(2, day), Events: []string{"pay"}, OnStoreError: core.FailClosed},
	)
	equal(t, "a rule that fails closed", d.enter(&core.Request{IP: client.IP, Event: "pay"}).Reason, core.ReasonStore)
	held := d.allows(client, 1)
	equal(t, "a second request", d.enter(client).Reason, core.ReasonOverloaded)
	held.Done(200)
	d.allows(client, 0).Done(200)
}

func TestAdaptiveKeepsWhatItFoundThroughAnUpdate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDoor(t, core.Config{}, overload)
		served, _ := d.flood(300, 15*time.Second, workers(10))
		between(t, "served", served, 1400, 1700)
		d.must(d.Update(core.Policy{Rules: []core.Rule{{Name: "overload", Limit: core.Adaptive().Max(99)}}}))
		between(t, "limit", d.found().Limit, 7, 18)
		between(t, "baseline", d.found().Baseline, 85*time.Millisecond, 120*time.Millisecond)
	})
}

func TestSheddingSaysWhenWhyAndWhere(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log logtest.Buffer
		d := newDoor(t, core.Config{Logger: slog.New(slog.NewTextHandler(&log, nil))}, overload)
		d.flood(50, 10*time.Second, workers(10))
		equal(t, "at rest", fmt.Sprintln(d.found().Shedding, d.found().Limit, d.found().Routes, log.String()), "false 0 [] \n")

		start := time.Now()
		d.flood(300, 10*time.Second, workers(10))
		found := d.found()
		equal(t, "in overload", fmt.Sprintln(found.Shedding, found.Cause, found.Routes), "true queueing [other]\n")
		between(t, "its start", found.Since.Sub(start), 0, 2*time.Second)

		time.Sleep(time.Minute)
		equal(t, "without traffic", fmt.Sprint(d.found().Shedding, d.found().Limit), "false 0")
		for _, want := range []string{`load shedding has started" rule=overload cause=queueing routes=[other]`, `load shedding has ended" rule=overload`} {
			equal(t, want, strings.Count(log.String(), want), 1)
		}
	})
}

func TestLatencyBoundsWhatIsInFlight(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDoor(t, core.Config{}, core.Rule{Name: "overload", Limit: core.Adaptive().Latency(150 * time.Millisecond)})
		var inFlight, total atomic.Int64
		// Throughput never stops rising with the requests in flight, so only the bound limits them.
		backend := func(context.Context, int) error {
			defer inFlight.Add(-1)
			took := time.Duration(100+2*inFlight.Add(1)) * time.Millisecond
			total.Add(int64(took))
			time.Sleep(took)
			return nil
		}
		d.flood(300, 30*time.Second, backend)
		total.Store(0)
		served, _ := d.flood(300, 30*time.Second, backend)
		between(t, "mean latency", time.Duration(total.Load()/int64(served)), 120*time.Millisecond, 155*time.Millisecond)
	})
}

func TestAdaptiveTracksABoundedNumberOfRoutes(t *testing.T) {
	d := newDoor(t, core.Config{}, overload)
	visit := func(from, to int) uint64 {
		for i := from; i < to; i++ {
			d.enter(&core.Request{Parts: map[string]string{"route": fmt.Sprint("/", i)}}).Done(200)
		}
		var memory runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&memory)
		return memory.HeapAlloc
	}
	between(t, "bytes for 50,000 more routes", -int64(visit(0, 2000))+int64(visit(2000, 52_000)), -1<<30, 4<<20)
}

func TestAdaptiveInShadowOnlyCounts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var reasons []core.Reason
		d := newDoor(t, core.Config{Observe: func(d core.Decision) { reasons = append(reasons, d.Reason) }},
			core.Rule{Name: "overload", Limit: core.Adaptive().Max(2), Shadow: true, Priority: bySize})
		l := d.line()
		l.joinMany(3, time.Second)
		l.expect("0s 0s 0s")
		equal(t, "reasons", fmt.Sprintf("%q", reasons), `["" "" "overloaded"]`)
		equal(t, "stats", fmt.Sprint(d.found().Shed, d.found().Baseline), "map[0:1] 1s")
	})
}

func TestAdaptiveHasALimitForEachKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDoor(t, core.Config{}, core.Rule{Name: "overload", Limit: core.Adaptive().Max(1), Key: core.ByUser()})
		held := d.allows(&core.Request{User: "a"}, 0)
		for user := range 3000 {
			d.allows(&core.Request{User: strconv.Itoa(user)}, 0).Done(200)
		}
		equal(t, "keys", d.found().Keys, 1024)
		equal(t, "the first key again", d.enter(&core.Request{User: "a"}).Reason, core.ReasonOverloaded)
		held.Done(200)
	})
}

func TestWhatIsNotWorkLeavesTheBaselineAlone(t *testing.T) {
	inner := core.Rule{Name: "inner", Limit: core.LeakyBucket(50, time.Second).Queue(1e4), Key: core.Global()}
	for name, meanwhile := range map[string]func(context.Context, int, door) error{
		"quick errors": func(context.Context, int, door) error {
			time.Sleep(time.Millisecond)
			return errors.New("down")
		},
		"waits in an inner gate": func(ctx context.Context, n int, d door) error {
			return d.Do(ctx, client, func(ctx context.Context) error { return workers(1)(ctx, n) })
		},
		"long calls": func(ctx context.Context, n int, _ door) error {
			if n%50 == 0 {
				time.Sleep(time.Minute)
			}
			return workers(1)(ctx, n)
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				d, second := newDoor(t, core.Config{}, overload), newDoor(t, core.Config{}, inner)
				d.flood(100, 10*time.Second, workers(20))
				_, refused := d.flood(100, 40*time.Second, func(ctx context.Context, n int) error { return meanwhile(ctx, n, second) })
				equal(t, "refused", refused, 0)
				between(t, "baseline", d.found().Baseline, 85*time.Millisecond, 115*time.Millisecond)
			})
		})
	}
}

func TestQuickRequestsDoNotPassAQueueOffAsStragglers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d, backend := newDoor(t, core.Config{}, overload), workers(2)
		var inFlight, most atomic.Int64
		d.flood(200, 2*time.Minute, func(ctx context.Context, n int) error {
			if n%10 == 0 { // a health check
				return nil
			}
			if now := inFlight.Add(1); n > 200*105 {
				most.Store(max(most.Load(), now))
			}
			defer inFlight.Add(-1)
			return backend(ctx, n)
		})
		between(t, "most in flight at the end", most.Load(), 2, 10)
	})
}

func TestHungBackendGetsFewRequestsAndLongPollsBlockNone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDoor(t, core.Config{}, overload)
		hang := func(context.Context, int) error { time.Sleep(10 * time.Minute); return nil }
		d.flood(20, 10*time.Second, workers(20))
		served, _ := d.flood(20, time.Minute, hang)
		between(t, "sent to a backend that hangs", served, 32, 90)

		d = newDoor(t, core.Config{}, overload)
		l := d.line()
		l.joinMany(32, 10*time.Minute)
		_, refused := d.flood(100, 10*time.Second, workers(20))
		equal(t, "refused beside long polls", refused, 0)
		l.wg.Wait()
	})
}

func TestAdaptiveFindsAQueueThatTimeoutsHide(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDoor(t, core.Config{}, core.Rule{Name: "overload", Limit: core.Adaptive(), Timeout: 600 * time.Millisecond})
		d.flood(300, 10*time.Second, workers(40))
		pool := make(chan struct{}, 4)
		impatient := func(ctx context.Context, _ int) error {
			select {
			case pool <- struct{}{}:
				time.Sleep(100 * time.Millisecond)
				<-pool
			case <-ctx.Done():
			}
			return ctx.Err()
		}
		d.flood(300, 20*time.Second, impatient)
		served, _ := d.flood(300, 10*time.Second, impatient)
		between(t, "served", served, 340, 440)
	})
}

func TestClientsThatLeaveBeforeTheyAreShedDoNotAgeTheQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDoor(t, core.Config{}, core.Rule{Name: "overload", Limit: core.Adaptive(), Timeout: 400 * time.Millisecond})
		backend := workers(10)
		d.flood(300, 10*time.Second, backend)
		served, _ := d.flood(300, 10*time.Second, backend)
		between(t, "served in time", served, 900, 1100)
	})
}

func TestAdaptiveWaiterThatLeavesOrTimesOut(t *testing.T) {
	onEachStore(t, func(t *testing.T, d door) {
		l := d.line()
		l.join(client, 2*time.Second)
		l.join(client, 0)
		l.join(client, 0)()
		l.expect("0stimeout@2s timeout@1s left")
		equal(t, "shed", len(d.found().Shed), 0)
	}, core.Rule{Name: "overload", Limit: core.Adaptive().Max(1), Timeout: time.Second})
}

func TestMistakesAboutOverload(t *testing.T) {
	for want, rule := range map[string]core.Rule{
		"Limit: the max is 0":                              {Limit: core.Adaptive().Max(0)},
		"Limit: the latency is -1s":                        {Limit: core.Adaptive().Latency(-time.Second)},
		"Max needs strategy adaptive":                      {Limit: core.Concurrency(1).Max(1)},
		"strategy adaptive cannot have Cost":               {Limit: core.Adaptive(), Cost: costOf(1)},
		"Priority: no request waits for a slot":            {Limit: core.Concurrency(1), Priority: bySize},
		"FairBy: no request waits for a slot":              {Limit: core.LeakyBucket(1, time.Second), FairBy: core.ByIP()},
		"FairBy: the header key needs a name":              {Limit: core.Adaptive(), FairBy: core.ByHeader("")},
		"strategy adaptive would find a limit for each IP": {Limit: core.Concurrency(1), Plans: map[string]core.Limit{"a": core.Adaptive()}},
	} {
		limiter, _ := core.New(core.Config{})
		rule.Name = "r"
		if _, err := limiter.Gate(rule); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func ExampleAdaptive() {
	limiter, _ := core.New(core.Config{})
	gate, _ := limiter.Gate(core.Rule{Name: "overload", Limit: core.Adaptive()})

	err := gate.Do(context.Background(), nil, func(context.Context) error { return nil })
	fmt.Println(err, limiter.Stats().Rules[0].Adaptive.Shedding)
	// Output: <nil> false
}

func BenchmarkAdaptive(b *testing.B) { benchEnter(b, benchGate(b, core.Config{}, overload)) }
