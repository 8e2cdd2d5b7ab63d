package redisstore_test

import (
	"testing"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/strategy"
)

func TestFloodBarelyReachesRedis(t *testing.T) {
	banning := perUser("api", core.FixedWindow(1, time.Minute))
	banning.Ban = time.Hour
	for name, rule := range map[string]core.Rule{
		"window":     perUser("api", core.SlidingWindow(1, time.Hour)),
		"bucket":     perUser("api", core.TokenBucket(1, time.Hour)),
		"full queue": perUser("api", core.LeakyBucket(1, time.Hour).Queue(0)),
		"ban":        banning,
	} {
		t.Run(name, func(t *testing.T) {
			onWire(t, func(t *testing.T, w *wire) {
				r := newReplica(t, w.Client, impatient, rule)
				r.enter("u")
				w.calls.Store(0)
				for start := time.Now(); time.Since(start) < time.Second; {
					want(t, "wait", r.enter("u").RetryAfter, time.Hour-time.Since(start))
					time.Sleep(time.Millisecond)
				}
				want(t, "calls in a second", w.calls.Load(), 10)
			})
		})
	}
}

func TestRememberedRefusalEnds(t *testing.T) {
	t.Run("when the quota is back", func(t *testing.T) {
		onWire(t, func(t *testing.T, w *wire) {
			r := newReplica(t, w.Client, impatient, perUser("api", core.Cooldown(30*time.Millisecond)))
			want(t, "admitted", r.admitted("u", 3), 1)
			time.Sleep(30*time.Millisecond - time.Microsecond)
			want(t, "admitted just before", r.admitted("u", 1), 0)
			time.Sleep(time.Microsecond)
			want(t, "admitted on time", r.admitted("u", 1), 1)
		})
	})
	t.Run("at this replica's refund", func(t *testing.T) {
		onWire(t, func(t *testing.T, w *wire) {
			rule := perUser("api", core.FixedWindow(1, time.Hour))
			rule.Refund = core.Succeeded
			r := newReplica(t, w.Client, impatient, rule)
			pass := r.enter("u")
			want(t, "admitted", r.admitted("u", 2), 0)
			pass.Done(200)
			want(t, "admitted after the refund", r.admitted("u", 2), 1)
		})
	})
	t.Run("when a caller that left is undone", func(t *testing.T) {
		onWire(t, func(t *testing.T, w *wire) {
			r := newReplica(t, w.Client, impatient, perUser("api", core.FixedWindow(1, time.Hour)))
			w.slow(roundTrip)
			r.leave("u")
			want(t, "admitted behind it", r.admitted("u", 1), 0)
			time.Sleep(2 * roundTrip)
			want(t, "admitted after the undo", r.admitted("u", 1), 1)
		})
	})
	t.Run("100 ms after another replica's reset", func(t *testing.T) {
		onWire(t, func(t *testing.T, w *wire) {
			rule := tenAnHour(core.FailClosed)
			other, r := newReplica(t, w.Client, impatient, rule), newReplica(t, w.Client, impatient, rule)
			want(t, "admitted", r.admitted("u", 11), 10)
			want(t, "Reset", other.limiter.Reset(t.Context(), "api", user("u")), nil)
			want(t, "used, which is never remembered", r.used("api", "u"), 0)
			time.Sleep(100 * time.Millisecond)
			want(t, "admitted after", r.admitted("u", 11), 10)
		})
	})
}

func TestRefusalIsRepeatedOnlyForTheSameRequest(t *testing.T) {
	onWire(t, func(t *testing.T, w *wire) {
		s := open(t, w.Client, impatient)
		verdict := func(op store.Op) strategy.Verdict {
			got, err := apply(t.Context(), s, op)
			want(t, "error", err, nil)
			return got[0].Verdict
		}
		small := hourly("api", strategy.FixedWindow, 10)
		dear := spend(small, "k")
		dear.Cost = 6
		want(t, "the first", verdict(dear), strategy.Allowed)
		want(t, "the second", verdict(dear), strategy.Refused)
		want(t, "a smaller cost", verdict(spend(small, "k")), strategy.Allowed)
		neighbour := dear
		neighbour.Key[15]++ // it shares its place in the memory
		want(t, "another key", verdict(neighbour), strategy.Allowed)
		dear.Counter = hourly("api", strategy.FixedWindow, 100)
		want(t, "a larger limit", verdict(dear), strategy.Allowed)
	})
}

func TestBusyIsNotRemembered(t *testing.T) {
	onWire(t, func(t *testing.T, w *wire) {
		rule := perUser("slots", core.Concurrency(1))
		other, r := newReplica(t, w.Client, impatient, rule), newReplica(t, w.Client, impatient, rule)
		held := other.enter("u")
		want(t, "reason", r.enter("u").Reason, core.ReasonBusy)
		held.Done(200)
		pass := r.enter("u")
		want(t, "allowed at once", pass.Allowed, true)
		pass.Done(200)
	})
}

func TestRepeatedRefusalStartsNoBan(t *testing.T) {
	onWire(t, func(t *testing.T, w *wire) {
		s, limit := open(t, w.Client, impatient), hourly("", strategy.FixedWindow, 1).Limit
		limit.Ban, limit.BanMax, limit.BanOnRefusal = limit.Window, limit.Window, true
		op := spend(store.NewCounter("api", "", limit), "k")
		bans := 0
		for range 5 {
			if got, _ := apply(t.Context(), s, op); got[0].Verdict == strategy.Banned && got[0].Receipt != 0 {
				bans++
			}
		}
		want(t, "bans started", bans, 1)
	})
}
