package redisstore_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/internal/backlog"
)

// A bucket with this window regains nothing during a test.
const year = 365 * 24 * time.Hour

// outage runs f while calls fail at once, and returns when a probe has found Redis again.
func (w *wire) outage(f func()) {
	w.cut.Store(true)
	f()
	w.cut.Store(false)
	time.Sleep(300 * time.Millisecond)
}

func TestOutagesAddNoQuota(t *testing.T) {
	// Each fault starts before a round of requests, and returns its end.
	faults := map[string]func(w *wire) func(){
		"not sent": func(w *wire) func() {
			w.cut.Store(true)
			return func() { w.cut.Store(false) }
		},
		"late": func(w *wire) func() {
			w.slow(300 * time.Millisecond)
			return func() { w.slow(0) }
		},
		"lost on the way": func(w *wire) func() {
			w.swallow.Store(true)
			return func() { w.swallow.Store(false) }
		},
	}
	for name, fault := range faults {
		for _, limit := range []core.Limit{
			core.SlidingWindow(100, 24*time.Hour), core.SlidingWindow(200, 24*time.Hour), core.FixedWindow(100, 24*time.Hour),
			core.Calendar(100, core.Month, time.UTC), core.TokenBucket(100, year), core.Cooldown(time.Hour),
		} {
			t.Run(fmt.Sprint(name, "/", limit), func(t *testing.T) {
				onWire(t, func(t *testing.T, w *wire) {
					r := newReplica(t, w.Client, impatient, perUser("api", limit))
					admitted := 0
					for range 10 {
						end := fault(w)
						admitted += r.admitted("u", 25)
						end()
						time.Sleep(time.Second)
						admitted += r.admitted("u", 5)
					}
					want(t, "admitted", int64(admitted), limit.Count())
					stats := r.limiter.Stats().Shared
					want(t, "used in Redis, and in doubt", r.used("api", "u")+int64(stats.InDoubt), limit.Count())
					want(t, "backlog", stats.Backlog, 0)
				})
			})
		}
	}
}

func TestChargesLapseWithTheirWindow(t *testing.T) {
	for _, limit := range []core.Limit{
		core.SlidingWindow(10, time.Hour), core.FixedWindow(10, time.Hour), core.Calendar(10, core.Hour, time.UTC), core.TokenBucket(10, time.Hour),
		core.TokenBucket(10, time.Hour).WarmUp(time.Hour), core.LeakyBucket(10, time.Hour).Queue(0), core.Cooldown(time.Hour),
	} {
		for _, length := range []time.Duration{2 * time.Minute, 7 * time.Minute} {
			t.Run(fmt.Sprint(limit, "/", length), func(t *testing.T) {
				onWire(t, func(t *testing.T, w *wire) {
					// The twin in memory has no outage, and shows what Redis should hold.
					twin := perUser("twin", limit)
					twin.Local = true
					r, memory := newReplica(t, w.Client, impatient, perUser("api", limit)), newReplica(t, w.Client, impatient, twin)
					both := func(n int) { want(t, "admitted", r.admitted("u", n), memory.admitted("u", n)) }
					both(2)
					time.Sleep(55 * time.Minute)
					w.outage(func() {
						both(3)
						time.Sleep(length)
						both(4)
					})
					for range 8 {
						want(t, "used", r.used("api", "u"), memory.used("twin", "u"))
						time.Sleep(9*time.Minute + 7*time.Second)
					}
				})
			})
		}
	}
}

func TestRefundsFollowTheirCharge(t *testing.T) {
	onWire(t, func(t *testing.T, w *wire) {
		rule := tenAnHour(core.FailLocal)
		rule.Refund = core.Succeeded
		r, other := newReplica(t, w.Client, impatient, rule), newReplica(t, w.Client, impatient, rule)
		before := r.enter("u")
		r.admitted("u", 3)
		var outlasting core.Pass
		w.outage(func() {
			before.Done(200)
			r.enter("u").Done(200)
			outlasting = r.enter("u")
			r.admitted("u", 2)
		})
		want(t, "used", other.used("api", "u"), 6)
		outlasting.Done(200)
		synctest.Wait()
		want(t, "used after the last refund", other.used("api", "u"), 5)
	})
}

// The refund runs, another answer shows it, and only then is its own reply found to be lost.
func TestRefundInDoubtCountsOnce(t *testing.T) {
	onWire(t, func(t *testing.T, w *wire) {
		rule := perUser("api", core.TokenBucket(10, year))
		rule.Refund = core.Succeeded
		r := newReplica(t, w.Client, impatient, rule)
		r.admitted("u", 4)
		pass := r.enter("u")
		w.loseReply.Store(true)
		go pass.Done(200)
		synctest.Wait()
		r.enter("u")
		w.outage(func() {
			time.Sleep(2 * roundTrip)
			want(t, "admitted", r.admitted("u", 10), 5)
		})
	})
}

func TestSettlingInAnOutage(t *testing.T) {
	for _, limit := range []core.Limit{
		core.TokenBucket(1000, time.Minute), core.FixedWindow(1000, time.Hour), core.Calendar(1000, core.Hour, time.UTC), core.SlidingWindow(1000, time.Hour),
	} {
		t.Run(limit.String(), func(t *testing.T) {
			onWire(t, func(t *testing.T, w *wire) {
				rule := perUser("api", limit)
				rule.Settle, rule.Cost = true, func(*core.Request) int64 { return 800 }
				r := newReplica(t, w.Client, impatient, rule)
				w.slow(roundTrip) // so that the mirror's window ends later
				want(t, "the first", r.gate.Do(t.Context(), user("u"), func(ctx context.Context) error {
					w.cut.Store(true)
					return core.Settle(ctx, "api", 5)
				}), nil)
				w.outage(func() {
					for range 24 {
						time.Sleep(5 * time.Second)
						want(t, "a later one", r.gate.Do(t.Context(), user("u"), func(ctx context.Context) error { return core.Settle(ctx, "api", 5) }), nil)
					}
				})
				if used := r.used("api", "u"); used != 125 && limit.Strategy() != "token-bucket" || used > 5 && limit.Strategy() == "token-bucket" {
					t.Errorf("Redis counts %d", used)
				}
			})
		})
	}
}

func TestBusyKeyRecoversOnASlowServer(t *testing.T) {
	onWire(t, func(t *testing.T, w *wire) {
		r := newReplica(t, w.Client, impatient, daily(1e6))
		w.slow(timeout * 6 / 10)
		want(t, "Ban", r.limiter.Ban(t.Context(), "api", user("other"), time.Hour), nil)
		var wg sync.WaitGroup
		defer wg.Wait()
		traffic := func(d time.Duration) {
			for range d / (10 * time.Millisecond) {
				wg.Go(func() { r.enter("u") })
				time.Sleep(10 * time.Millisecond)
			}
		}
		w.cut.Store(true)
		traffic(200 * time.Millisecond)
		w.cut.Store(false)
		traffic(2 * time.Second)
		before := r.store.Stats().Errors
		traffic(time.Second)
		// With no outage too, a few just miss the workers' calls, and have no time for the next.
		if failed := r.store.Stats().Errors - before; failed > 25 {
			t.Errorf("%d of 100 requests got no answer", failed)
		}
	})
}

func TestCancelInDoubtIsNotOfferedAgain(t *testing.T) {
	onWire(t, func(t *testing.T, w *wire) {
		r := newReplica(t, w.Client, impatient, perUser("api", core.LeakyBucket(1, time.Minute).Queue(5)))
		r.enter("u")
		var leave []context.CancelFunc
		for range 2 {
			ctx, cancel := context.WithCancel(t.Context())
			leave = append(leave, cancel)
			go func() { _, _ = r.gate.Enter(ctx, user("u")) }()
			synctest.Wait()
		}
		w.loseReply.Store(true)
		for _, cancel := range slices.Backward(leave) {
			cancel()
			time.Sleep(time.Second)
		}
		want(t, "used", r.used("api", "u"), 1)
	})
}

func TestWriteBackThatAlwaysFailsDoesNotSpin(t *testing.T) {
	onWire(t, func(t *testing.T, w *wire) {
		r := newReplica(t, w.Client, impatient, perUser("slots", core.Concurrency(1)))
		pass := r.enter("u")
		want(t, "ACL", w.Do(t.Context(), "acl", "setuser", "default", "-del").Err(), nil)
		w.calls.Store(0)
		pass.Done(200)
		time.Sleep(time.Second)
		if calls := w.calls.Load(); calls > 20 {
			t.Errorf("%d calls in a second", calls)
		}
		r.closeInOutage()
	})
}

func TestRefundOutlastsALateAnswer(t *testing.T) {
	onWire(t, func(t *testing.T, w *wire) {
		rule := perUser("api", core.TokenBucket(10, year))
		rule.Refund = core.Succeeded
		r := newReplica(t, w.Client, impatient, rule)
		w.slow(300 * time.Millisecond)
		r.enter("u").Done(200)
		w.slow(0)
		time.Sleep(2 * time.Second)
		want(t, "used", r.used("api", "u"), 0)
	})
}

func TestResetInAnOutageKeepsLaterCharges(t *testing.T) {
	onWire(t, func(t *testing.T, w *wire) {
		rule := tenAnHour(core.FailLocal)
		rule.ResetOn = core.Succeeded
		r := newReplica(t, w.Client, impatient, rule)
		r.admitted("u", 4)
		w.outage(func() {
			r.admitted("u", 2)
			r.enter("u").Done(200)
			r.admitted("u", 3)
		})
		want(t, "used", r.used("api", "u"), 3)
	})
}

func TestBanEarnedInAnOutageHoldsEverywhere(t *testing.T) {
	for name, refund := range map[string]func(int) bool{"by a refusal": nil, "by failures": core.Succeeded} {
		t.Run(name, func(t *testing.T) {
			onWire(t, func(t *testing.T, w *wire) {
				rule := perUser("api", core.FixedWindow(2, time.Second))
				rule.Ban, rule.Refund = time.Hour, refund
				r, other := newReplica(t, w.Client, impatient, rule), newReplica(t, w.Client, impatient, rule)
				start := time.Now()
				w.outage(func() {
					for range 3 {
						r.enter("u").Done(401)
					}
					time.Sleep(time.Minute)
				})
				for _, r := range []*replica{other, r} {
					pass := r.enter("u")
					want(t, "reason", pass.Reason, core.ReasonBanned)
					want(t, "wait", pass.RetryAfter, time.Hour-time.Since(start))
				}
			})
		})
	}
}

func TestSlotsReleasedInAnOutageAreFreeAfterIt(t *testing.T) {
	for _, late := range []bool{false, true} {
		t.Run(fmt.Sprint("late ", late), func(t *testing.T) {
			onWire(t, func(t *testing.T, w *wire) {
				rule := perUser("slots", core.Concurrency(10))
				r, other := newReplica(t, w.Client, impatient, rule), newReplica(t, w.Client, impatient, rule)
				var passes [10]core.Pass
				for i := range passes {
					passes[i] = r.enter("u")
				}
				w.cut.Store(!late)
				w.slow(300 * time.Millisecond)
				together(len(passes), func(i int) { passes[i].Done(200) })
				held := r.enter("u")
				w.slow(0)
				w.cut.Store(false)
				time.Sleep(600 * time.Millisecond)
				want(t, "slots held", other.used("slots", "u"), 1)
				held.Done(200)
				want(t, "slots held at the end", other.used("slots", "u"), 0)
			})
		})
	}
}

// The background is kept busy with other keys, so only the request can have sent these.
func TestNextDecisionReflectsTheOutage(t *testing.T) {
	onWire(t, func(t *testing.T, w *wire) {
		r := newReplica(t, w.Client, impatient, tenAnHour(core.FailLocal))
		const keys = 2000
		w.cut.Store(true)
		for i := range keys {
			r.admitted(fmt.Sprint(i), 3)
		}
		synctest.Wait()
		w.slow(roundTrip)
		w.cut.Store(false)
		for r.store.Stats().Degraded {
			time.Sleep(time.Millisecond)
		}
		want(t, "a new client's wait", timed(func() { r.enter("new") }), roundTrip)
		together(20, func(i int) { want(t, "remaining", r.enter(fmt.Sprint(i)).Remaining, 6) })
		want(t, "the backlog is still long", r.limiter.Stats().Shared.Backlog > keys/2, true)

		w.outage(func() { time.Sleep(time.Second) })
		r.awaitWriteBack()
		w.slow(0)
		for i := 20; i < keys; i += 20 {
			want(t, "used after a second outage", r.used("api", fmt.Sprint(i)), 3)
		}
	})
}

func TestWriteBackSharesTheTimeout(t *testing.T) {
	onWire(t, func(t *testing.T, w *wire) {
		r := newReplica(t, w.Client, impatient, tenAnHour(core.FailLocal))
		w.cut.Store(true)
		r.admitted("u", 3)
		synctest.Wait()
		w.slow(timeout * 3 / 4)
		w.cut.Store(false)
		for r.store.Stats().Degraded {
			time.Sleep(time.Millisecond)
		}
		want(t, "wait", timed(func() { r.enter("u") }), timeout)
		r.awaitWriteBack()
		want(t, "used", r.used("api", "u"), 4)
	})
}

func TestCloseWritesBack(t *testing.T) {
	onWire(t, func(t *testing.T, w *wire) {
		r, other := newReplica(t, w.Client, impatient, tenAnHour(core.FailLocal)), newReplica(t, w.Client, impatient, tenAnHour(core.FailLocal))
		w.cut.Store(true)
		r.admitted("u", 7)
		time.Sleep(time.Millisecond)
		w.cut.Store(false)
		want(t, "Close", r.store.Close(), nil)
		want(t, "used", other.used("api", "u"), 7)
	})
}

func TestBacklogIsBounded(t *testing.T) {
	onWire(t, func(t *testing.T, w *wire) {
		r := newReplica(t, w.Client, impatient, perUser("api", core.FixedWindow(3, time.Hour)))
		const extra = 5000
		w.cut.Store(true)
		for i := range 4 {
			want(t, "allowed", r.enter("busy").Allowed, i < 3)
			synctest.Wait() // A charge joins its key's entry only while no attempt to write that back is out.
		}
		for i := range backlog.MaxEntries + extra - 1 {
			r.enter(fmt.Sprint(i))
		}
		stats := r.limiter.Stats().Shared
		want(t, "size", stats.Backlog, backlog.MaxEntries)
		want(t, "dropped", stats.Dropped, extra)
		w.cut.Store(false)
		r.awaitWriteBack()
		want(t, "used by the busy client", r.used("api", "busy"), 3)
		for i := range 200 { // some were dropped, and this replica still counts those
			want(t, "admitted after", r.admitted(fmt.Sprint(i), 3), 2)
		}
	})
}

func TestLimitersOnOneStoreAreOneReplica(t *testing.T) {
	onWire(t, func(t *testing.T, w *wire) {
		r := newReplica(t, w.Client, impatient, tenAnHour(core.FailLocal))
		second := &replica{t: t}
		second.limiter, _ = core.New(core.Config{Store: r.store, Logger: r.limiter.Logger()})
		second.gate, _ = second.limiter.Gate(tenAnHour(core.FailLocal))
		w.outage(func() { want(t, "admitted", r.admitted("u", 6)+second.admitted("u", 6), 10) })
		want(t, "admitted after", r.admitted("u", 1), 0)
		want(t, "Reset", second.limiter.Reset(t.Context(), "api", user("u")), nil)
		want(t, "admitted after the other's reset", r.admitted("u", 1), 1)
	})
}

func TestOperatorsChangeThatFailsHasNoEffect(t *testing.T) {
	for _, late := range []bool{false, true} {
		t.Run(fmt.Sprint("late ", late), func(t *testing.T) {
			onWire(t, func(t *testing.T, w *wire) {
				r := newReplica(t, w.Client, impatient, tenAnHour(core.FailLocal))
				want(t, "Ban", r.limiter.Ban(t.Context(), "api", user("banned"), time.Hour), nil)
				r.admitted("spent", 10)
				check := func() {
					for name, reason := range map[string]core.Reason{"banned": core.ReasonBanned, "spent": core.ReasonLimit, "free": ""} {
						want(t, name, r.enter(name).Reason, reason)
					}
				}
				w.cut.Store(!late)
				w.slow(300 * time.Millisecond)
				want(t, "Ban fails", r.limiter.Ban(t.Context(), "api", user("free"), time.Hour) != nil, true)
				want(t, "Unban fails", r.limiter.Unban(t.Context(), "api", user("banned")) != nil, true)
				want(t, "Reset fails", r.limiter.Reset(t.Context(), "api", user("spent")) != nil, true)
				check()
				w.slow(0)
				w.outage(func() {})
				r.awaitWriteBack()
				check()
			})
		})
	}
}

func TestCancelledWaitersReturnAtOnce(t *testing.T) {
	onWire(t, func(t *testing.T, w *wire) {
		const waiters, away = 1000, 5 * time.Millisecond
		r := newReplica(t, w.Client, impatient, perUser("api", core.LeakyBucket(1, time.Minute).Queue(waiters+1)))
		r.enter("u")
		ctx, cancel := context.WithCancel(t.Context())
		var wg sync.WaitGroup
		for range waiters {
			wg.Go(func() {
				_, err := r.gate.Enter(ctx, user("u"))
				want(t, "error", err, context.Canceled)
			})
		}
		synctest.Wait()
		w.slow(away)
		cancel()
		if took := timed(wg.Wait); took > 2*away {
			t.Errorf("the last returned after %v", took)
		}
		want(t, "used", r.used("api", "u"), 1)
	})
}
