package core_test

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/internal/stores"
)

// A line is requests that arrive in order, and what became of each and when.
type line struct {
	door
	start time.Time
	wg    sync.WaitGroup
	fates []*string
}

func (d door) line() *line { return &line{door: d, start: time.Now()} }

// join adds a request whose handler takes work, and returns a way to make it leave.
func (l *line) join(r *core.Request, work time.Duration) (leave func()) {
	ctx, cancel := context.WithCancel(l.t.Context())
	fate := new(string)
	l.fates = append(l.fates, fate)
	l.wg.Go(func() {
		err := l.Do(ctx, r, func(context.Context) error {
			*fate = time.Since(l.start).String()
			time.Sleep(work)
			return nil
		})
		if refused, ok := errors.AsType[*core.RefusedError](err); ok {
			*fate += fmt.Sprint(refused.Reason, "@", time.Since(l.start))
		} else if err != nil {
			*fate = "left"
		}
	})
	synctest.Wait()
	return func() {
		cancel()
		synctest.Wait()
	}
}

func (l *line) joinMany(n int, work time.Duration) {
	for range n {
		l.join(client, work)
	}
}

func (l *line) expect(want string) {
	l.t.Helper()
	l.wg.Wait()
	var got []string
	for _, fate := range l.fates {
		got = append(got, *fate)
	}
	equal(l.t, "fates", strings.Join(got, " "), want)
}

func TestWaitInOrderOrRefuseAtOnce(t *testing.T) {
	for want, limit := range map[string]core.Limit{
		"0s 0s 500ms 1s 1.5s 2s limit@0s":      core.TokenBucket(2, time.Second),
		"0s 0s 1s 1s 2s 2s limit@0s":           core.SlidingWindow(2, time.Second),
		"0s 0s 800ms 800ms 1.6s 1.6s limit@0s": core.FixedWindow(2, 800*time.Millisecond),
		"0s 0s 0s 1s 1s 1s 2s":                 core.Calendar(3, core.Second, time.UTC),
	} {
		t.Run(limit.String(), func(t *testing.T) {
			onEachStore(t, func(_ *testing.T, d door) {
				l := d.line()
				l.joinMany(7, 0)
				l.expect(want)
			}, core.Rule{Name: "r", Limit: limit, Wait: 2 * time.Second})
		})
	}
}

func TestWaitEndsByTheContextsDeadline(t *testing.T) {
	onEachStore(t, func(t *testing.T, d door) {
		start := time.Now()
		d.allows(client, 0)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		pass, err := d.Enter(ctx, client)
		if err != nil || pass.RetryAfter != time.Second || time.Since(start) != 0 {
			t.Errorf("after %v: %+v, %v", time.Since(start), pass, err)
		}
	}, core.Rule{Name: "r", Limit: core.TokenBucket(1, time.Second), Wait: time.Hour})
}

func TestLargeCostDoesNotStarve(t *testing.T) {
	onEachStore(t, func(_ *testing.T, d door) {
		l := d.line()
		for _, user := range []string{"12345", "12345", "1", "1"} {
			l.join(&core.Request{User: user}, 0)
		}
		l.expect("0s 5s 6s 7s")
	}, core.Rule{
		Name: "r", Limit: core.TokenBucket(1, time.Second).Burst(5), Key: core.Global(), Wait: time.Minute,
		Cost: func(r *core.Request) int64 { return int64(len(r.User)) },
	})
}

func TestLeakyBucketLetsOutEvenly(t *testing.T) {
	onEachStore(t, func(_ *testing.T, d door) {
		l := d.line()
		l.joinMany(21, 0)
		var want []string
		for i := range 20 {
			want = append(want, (time.Duration(i) * 100 * time.Millisecond).String())
		}
		l.expect(strings.Join(want, " ") + " limit@0s")
	}, core.Rule{Name: "r", Limit: core.LeakyBucket(10, time.Second).Queue(19)})
}

func TestCallerThatLeavesGivesItsTurnBack(t *testing.T) {
	onEachStore(t, func(t *testing.T, d door) {
		l := d.line()
		l.join(client, 0)
		second, third := l.join(client, 0), l.join(client, 0)
		l.joinMany(2, 0)
		third()
		second()
		l.join(client, 0)
		l.expect("0s left left 1s 2s 3s")
		equal(t, "the other rule's usage", d.peek("daily", client).Used, 4)
	}, core.Rule{Name: "r", Limit: core.LeakyBucket(1, time.Second).Queue(9)}, core.Rule{Name: "daily", Limit: core.FixedWindow(100, day)})
}

func TestTurnsOfReplicasNeverCoincide(t *testing.T) {
	rule := core.Rule{Name: "r", Limit: core.LeakyBucket(1, time.Second).Queue(9)}
	stores.Each(t, func(t *testing.T, open stores.Opener) {
		a, b := newDoor(t, core.Config{Store: open()}, rule).line(), newDoor(t, core.Config{Store: open()}, rule).line()
		a.join(client, 0)
		leave := a.join(client, 0)
		b.join(client, 0)
		leave()
		a.join(client, 0)
		a.expect("0s left 3s")
		b.expect("2s")
	})
}

func TestWarmUp(t *testing.T) {
	onEachStore(t, func(t *testing.T, d door) {
		for range 2 { // cold at first, and again after a rest
			var gaps []time.Duration
			d.enter(client)
			start := time.Now()
			for last := start; time.Since(start) < 3*time.Second; last = time.Now() {
				d.enter(client)
				gaps = append(gaps, time.Since(last))
			}
			equal(t, "first gap", gaps[0], 290*time.Millisecond)
			equal(t, "gap after the warm-up", gaps[10], 100*time.Millisecond)
			equal(t, "requests", len(gaps), 20)
			time.Sleep(2100 * time.Millisecond)
		}
	}, core.Rule{Name: "r", Limit: core.TokenBucket(10, time.Second).WarmUp(2 * time.Second), Wait: time.Minute})
}

func TestWaitersAreCapped(t *testing.T) {
	rule := core.Rule{Name: "r", Limit: core.TokenBucket(1, time.Second), Wait: day}
	synctest.Test(t, func(t *testing.T) {
		l := newDoor(t, core.Config{MaxWaiters: 2}, rule).line()
		l.joinMany(4, 0)
		equal(t, "waiting", l.Limiter().Stats().Rules[0].Waiting, 2)
		equal(t, "used", l.peek("r", client).Used, 3)
		l.expect("0s 1s 2s busy@0s")

		l = newDoor(t, core.Config{}, rule).line()
		l.joinMany(1001, 0)
		l.refuses(client, core.ReasonBusy, 1001*time.Second)
		l.allows(&core.Request{IP: netip.IPv6Loopback()}, 0)
		l.wg.Wait()
	})
}

func TestSlots(t *testing.T) {
	for want, rule := range map[string]core.Rule{
		"0s 0s busy@0s busy@0s busy@0s":      {Limit: core.Concurrency(2)},
		"0s 1m0s 2m0s busy@0s busy@0s":       {Limit: core.Concurrency(1).Queue(2)},
		"0s dropped@0s dropped@0s 1m0s 2m0s": {Limit: core.Concurrency(1).Queue(2).DropOldest()},
		"0s 0s 1m0s 1m0s busy@1m30s":         {Limit: core.Concurrency(2), Wait: 90 * time.Second},
	} {
		rule.Name = "slots"
		t.Run(want, func(t *testing.T) {
			onEachStore(t, func(t *testing.T, d door) {
				l := d.line()
				l.joinMany(5, time.Minute) // which outlasts a lease
				l.expect(want)
				equal(t, "charges", d.peek("daily", client).Used, int64(5-strings.Count(want, "@")))
				equal(t, "slots", d.peek("slots", client).Used, 0)
			}, rule, core.Rule{Name: "daily", Limit: core.FixedWindow(100, day)})
		})
	}
}

func TestQueuedRequestHoldsNoOtherSlot(t *testing.T) {
	onEachStore(t, func(_ *testing.T, d door) {
		l := d.line()
		l.join(client, 2*time.Second)
		leave := l.join(client, 0)
		l.join(client, time.Second)
		l.join(&core.Request{IP: netip.IPv6Loopback()}, time.Second)
		leave()
		l.expect("0s left 2s 0s")
	},
		core.Rule{Name: "service", Limit: core.Concurrency(2).Queue(5), Key: core.Global()},
		core.Rule{Name: "ip", Limit: core.Concurrency(1).Queue(5)},
	)
}

func TestRateComesBeforeTheSlot(t *testing.T) {
	onEachStore(t, func(_ *testing.T, d door) {
		l := d.line()
		l.join(client, 500*time.Millisecond)
		l.join(client, 1500*time.Millisecond)
		l.join(client, 0)
		l.expect("0s 1s 2.5s")
	},
		core.Rule{Name: "slots", Limit: core.Concurrency(1).Queue(1), Key: core.Global()},
		core.Rule{Name: "rate", Limit: core.TokenBucket(1, time.Second), Wait: time.Minute},
	)
}

func TestQueueSeesAnotherReplicasSlot(t *testing.T) {
	rule := core.Rule{Name: "r", Limit: core.Concurrency(1).Queue(1)}
	stores.Each(t, func(t *testing.T, open stores.Opener) {
		a, b := newDoor(t, core.Config{Store: open()}, rule).line(), newDoor(t, core.Config{Store: open()}, rule).line()
		a.join(client, time.Second)
		b.join(client, 0)
		a.expect("0s")
		b.expect("1.1s")
	})
}

func TestTimeoutKeepsChargesAndTheSlot(t *testing.T) {
	onEachStore(t, func(t *testing.T, d door) {
		l := d.line()
		l.joinMany(2, 10*time.Second)
		time.Sleep(5 * time.Second)
		equal(t, "slots", d.peek("slots", client).Used, 1)
		l.expect("0stimeout@10s timeout@3s")
		equal(t, "charges", d.peek("daily", client).Used, 2)

		err := d.Do(t.Context(), client, func(ctx context.Context) error {
			<-ctx.Done()
			equal(t, "the context ends after", time.Since(l.start), 13*time.Second)
			return nil
		})
		if refused, ok := errors.AsType[*core.RefusedError](err); !ok || refused.Status != 503 {
			t.Errorf("got %v", err)
		}
	},
		core.Rule{Name: "slots", Limit: core.Concurrency(1).Queue(1), Timeout: 3 * time.Second},
		core.Rule{Name: "daily", Limit: core.FixedWindow(100, day), Refund: func(int) bool { return true }},
	)
}

func TestPanicInAnObserverFreesTheSlot(t *testing.T) {
	d := newDoor(t, core.Config{}, core.Rule{Name: "r", Limit: core.Concurrency(1)})
	stop := d.Limiter().Observe(func(core.Decision) { panic("boom") })
	func() {
		defer func() { equal(t, "the panic goes on", recover() != nil, true) }()
		d.enter(client)
	}()
	stop()
	d.allows(client, 0).Done(200)
}

func TestTurnThatCouldNotGoBackIsOfferedAgain(t *testing.T) {
	rule := core.Rule{Name: "r", Limit: core.LeakyBucket(1, time.Second).Queue(9)}
	stores.Each(t, func(t *testing.T, open stores.Opener) {
		a, b := newDoor(t, core.Config{Store: open()}, rule).line(), newDoor(t, core.Config{Store: open()}, rule).line()
		a.join(client, 0)
		first, second, other := a.join(client, 0), a.join(client, 0), b.join(client, 0)
		first() // the other replica's turn is in the way
		other()
		second()
		a.join(client, 0)
		a.expect("0s left left 1s")
		b.expect("left")
	})
}
