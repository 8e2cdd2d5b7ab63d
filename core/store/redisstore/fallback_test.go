package redisstore_test

import (
	"testing"
	"time"

	"github.com/sluice/sluice/core"
)

func TestFailLocalGoesOnFromTheLastUsageSeen(t *testing.T) {
	for _, c := range []struct {
		limit core.Limit
		left  int // after four requests
	}{
		{core.TokenBucket(10, time.Hour), 6},
		{core.SlidingWindow(10, time.Hour), 6},
		{core.SlidingWindow(200, time.Hour), 196},
		{core.FixedWindow(10, time.Hour), 6},
		{core.Calendar(10, core.Hour, time.UTC), 6},
		{core.Cooldown(time.Hour), 0},
		{core.TokenBucket(10, time.Hour).WarmUp(time.Hour), 0},
		{core.LeakyBucket(10, time.Hour).Queue(0), 0},
	} {
		t.Run(c.limit.String(), func(t *testing.T) {
			onWire(t, func(t *testing.T, w *wire) {
				rule := perUser("api", c.limit)
				other, r := newReplica(t, w.Client, impatient, rule), newReplica(t, w.Client, impatient, rule)
				for _, name := range []string{"known", "twin"} {
					other.admitted(name, 3)
					r.admitted(name, 1)
				}
				time.Sleep(time.Second)

				// The twin shows what Redis would have said.
				want(t, "admitted by Redis", other.admitted("twin", 200), c.left)
				wait := other.enter("twin").RetryAfter
				w.cut.Store(true)
				want(t, "admitted in memory", r.admitted("known", 200), c.left)
				if got := r.enter("known").RetryAfter; (got - wait).Abs() > time.Millisecond {
					t.Errorf("the wait is %v in memory, and %v in Redis", got, wait)
				}
				time.Sleep(wait + time.Millisecond)
				want(t, "admitted after the wait", r.admitted("known", 1), 1)
				r.closeInOutage()
			})
		})
	}
}

func TestFailLocalKeepsItsOwnSlots(t *testing.T) {
	onWire(t, func(t *testing.T, w *wire) {
		r := newReplica(t, w.Client, impatient, perUser("slots", core.Concurrency(3)))
		r.enter("u").Done(200)
		first, second := r.enter("u"), r.enter("u")
		time.Sleep(time.Minute) // renewals must not count again

		w.cut.Store(true)
		third := r.enter("u")
		want(t, "the third", third.Allowed, true)
		want(t, "the fourth", r.enter("u").Reason, core.ReasonBusy)
		first.Done(200)
		fourth := r.enter("u")
		want(t, "the fourth after a release", fourth.Allowed, true)
		time.Sleep(time.Minute)
		want(t, "the fifth, after the leases", r.enter("u").Reason, core.ReasonBusy)

		w.cut.Store(false)
		time.Sleep(2 * time.Second)
		want(t, "slots put back in Redis", r.used("slots", "u"), 3)
		for _, pass := range []core.Pass{second, third, fourth} {
			pass.Done(200)
		}
		want(t, "slots in Redis at the end", r.used("slots", "u"), 0)
		w.cut.Store(true)
		passes := []core.Pass{r.enter("u"), r.enter("u"), r.enter("u")}
		for _, pass := range passes {
			want(t, "allowed in the next outage", pass.Allowed, true)
			pass.Done(200)
		}
	})
}

func TestSeenBanHoldsThroughAnOutage(t *testing.T) {
	for _, m := range modes {
		t.Run(m.name, func(t *testing.T) {
			onWire(t, func(t *testing.T, w *wire) {
				rule := perUser("api", core.FixedWindow(2, time.Minute))
				rule.Ban, rule.OnStoreError = time.Hour, m.mode
				other, r := newReplica(t, w.Client, impatient, rule), newReplica(t, w.Client, impatient, rule)
				other.admitted("u", 3)
				want(t, "before", r.enter("u").Reason, core.ReasonBanned)

				w.cut.Store(true)
				time.Sleep(10 * time.Minute)
				pass := r.enter("u")
				want(t, "in the outage", pass.Reason, core.ReasonBanned)
				want(t, "wait", pass.RetryAfter, 50*time.Minute)
				time.Sleep(pass.RetryAfter)
				want(t, "admitted after the ban", r.admitted("u", 1), admits(m.mode, 1, 2))
				if m.mode == core.FailLocal {
					r.closeInOutage()
				}
			})
		})
	}
}

func TestRepeatedRefusalHoldsThroughAnOutage(t *testing.T) {
	onWire(t, func(t *testing.T, w *wire) {
		spender, r := newReplica(t, w.Client, impatient, tenAnHour(core.FailLocal)), newReplica(t, w.Client, impatient, tenAnHour(core.FailLocal))
		want(t, "admitted by another replica", spender.admitted("u", 10), 10)
		want(t, "admitted here", r.admitted("u", 5), 0)
		w.cut.Store(true)
		time.Sleep(time.Minute)
		want(t, "the wait in the outage", r.enter("u").RetryAfter, 59*time.Minute)
	})
}

func TestSeenResetHoldsThroughAnOutage(t *testing.T) {
	onWire(t, func(t *testing.T, w *wire) {
		rules := []core.Rule{tenAnHour(core.FailLocal), perUser("daily", core.FixedWindow(100, 24*time.Hour))}
		rules[0].Ban = time.Hour
		other, r := newReplica(t, w.Client, impatient, rules...), newReplica(t, w.Client, impatient, rules...)
		want(t, "admitted", r.admitted("u", 11), 10)
		want(t, "Reset", other.limiter.Reset(t.Context(), "api", user("u")), nil)
		time.Sleep(time.Second)
		want(t, "admitted after the reset", r.admitted("u", 1), 1)
		w.cut.Store(true)
		want(t, "admitted in the outage", r.admitted("u", 20), 9)
		r.closeInOutage()
	})
}

func TestFailClosedSpendsNoOtherRule(t *testing.T) {
	onWire(t, func(t *testing.T, w *wire) {
		local, fallback := perUser("local", core.FixedWindow(3, time.Hour)), perUser("fallback", core.FixedWindow(3, time.Hour))
		local.Local = true
		r := newReplica(t, w.Client, impatient, local, fallback, tenAnHour(core.FailClosed))
		w.cut.Store(true)
		want(t, "admitted", r.admitted("u", 5), 0)
		var err error
		if r.gate, err = r.limiter.Gate(local, fallback); err != nil {
			t.Fatal(err)
		}
		want(t, "admitted by the other rules alone", r.admitted("u", 5), 3)
		r.closeInOutage()
	})
}
