package redisstore_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/store/redisstore"
	"github.com/sluice/sluice/core/strategy"
)

const timeout = 200 * time.Millisecond

var impatient = redisstore.Config{Timeout: timeout}

func timed(f func()) time.Duration {
	start := time.Now()
	f()
	return time.Since(start)
}

func TestDefaultTimeout(t *testing.T) {
	onWire(t, func(t *testing.T, w *wire) {
		w.slow(5 * time.Second)
		s := open(t, w.Client, redisstore.Config{})
		var err error
		want(t, "wait", timed(func() { _, err = apply(t.Context(), s, spend(thousand, "k")) }), 200*time.Millisecond)
		want(t, "error", fmt.Sprint(err), "redisstore: Redis did not answer in time")
	})
}

// The wire heeds no deadline, like some of what a client can be given.
func TestTimeoutHoldsForASteadyLoneCaller(t *testing.T) {
	onWire(t, func(t *testing.T, w *wire) {
		r := newReplica(t, w.Client, impatient, perUser("api", core.FixedWindow(1000, time.Hour)))
		want(t, "admitted", r.admitted("u", 100), 100)
		w.slow(5 * time.Second)
		want(t, "wait", timed(func() { r.enter("u") }), timeout)
	})
}

func TestStallPastItsAllowanceIsNoOutage(t *testing.T) {
	onWire(t, func(t *testing.T, w *wire) {
		r := newReplica(t, w.Client, impatient, tenAnHour(core.FailClosed))
		want(t, "admitted", r.admitted("u", 1), 1)
		w.slow(4 * time.Second)
		time.AfterFunc(timeout/2, func() { r.store.Stall(4 * time.Second) })
		want(t, "wait", timed(func() { r.enter("u") }), timeout+3*time.Second)
		w.slow(0)
		want(t, "admitted next", r.admitted("other", 1), 1)
		r.wantLog(0, 0)
	})
}

func TestBreaker(t *testing.T) {
	for name, delay := range map[string]time.Duration{"silent": 5 * time.Second, "too slow": 300 * time.Millisecond} {
		t.Run(name, func(t *testing.T) {
			onWire(t, func(t *testing.T, w *wire) {
				r := newReplica(t, w.Client, impatient, tenAnHour(core.FailClosed))
				w.slow(delay)
				want(t, "the first wait", timed(func() { r.flood("u") }), timeout)
				for range 100 {
					want(t, "a later wait", timed(func() { r.enter("u") }), 0)
					time.Sleep(70 * time.Millisecond)
				}
				r.wantLog(1, 0)

				w.slow(0)
				time.Sleep(500 * time.Millisecond)
				want(t, "admitted after", r.admitted("after", 12), 10)
				r.wantLog(1, 1)
			})
		})
	}
}

func TestSlowAnswersInTimeTripNothing(t *testing.T) {
	onWire(t, func(t *testing.T, w *wire) {
		r := newReplica(t, w.Client, impatient, tenAnHour(core.FailClosed))
		w.slow(timeout - time.Millisecond)
		want(t, "admitted", r.admitted("u", 12), 10)
		r.wantLog(0, 0)
	})
}

func TestRefundsTripTheBreaker(t *testing.T) {
	onWire(t, func(t *testing.T, w *wire) {
		r := newReplica(t, w.Client, impatient, perUser("slots", core.Concurrency(2)))
		first, second := r.enter("u"), r.enter("u")
		w.slow(5 * time.Second)
		want(t, "the first release", timed(func() { first.Done(200) }), timeout)
		want(t, "the second", timed(func() { second.Done(200) }), 0)
	})
}

// leave makes a request whose caller leaves after a millisecond.
func (r *replica) leave(name string) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Millisecond)
	defer cancel()
	if pass, err := r.gate.Enter(ctx, user(name)); !errors.Is(err, context.DeadlineExceeded) {
		r.t.Errorf("a caller that left got %+v, %v", pass, err)
	}
}

func TestCallerThatLeavesIsNoFailure(t *testing.T) {
	onWire(t, func(t *testing.T, w *wire) {
		local := perUser("local", core.FixedWindow(10, time.Hour))
		local.Local = true
		r := newReplica(t, w.Client, impatient, tenAnHour(core.FailClosed), perUser("slots", core.Concurrency(5)), local)
		w.slow(50 * time.Millisecond)
		for range 20 {
			want(t, "wait", timed(func() { r.leave("u") }), time.Millisecond)
		}
		time.Sleep(time.Second)
		for _, rule := range []string{"api", "slots", "local"} {
			want(t, "used of "+rule, r.used(rule, "u"), 0)
		}
		want(t, "errors", r.store.Stats().Errors, 0)
		r.wantLog(0, 0)
	})
}

func TestCallersThatLeaveHideNoOutage(t *testing.T) {
	onWire(t, func(t *testing.T, w *wire) {
		r := newReplica(t, w.Client, impatient, tenAnHour(core.FailOpen))
		w.slow(5 * time.Second)
		r.leave("u")
		time.Sleep(timeout)
		synctest.Wait()
		want(t, "the next wait", timed(func() { r.enter("u") }), 0)
	})
}

// The request went on without Redis, and so never releases the slot there.
func TestLateAnswerKeepsItsChargeAndFreesItsSlot(t *testing.T) {
	onWire(t, func(t *testing.T, w *wire) {
		slots := perUser("slots", core.Concurrency(1))
		slots.OnStoreError = core.FailOpen
		r := newReplica(t, w.Client, impatient, tenAnHour(core.FailOpen), slots)
		w.slow(time.Second)
		go func() {
			time.Sleep(time.Millisecond)
			w.slow(0)
		}()
		r.enter("u").Done(200)
		time.Sleep(2 * time.Second)
		want(t, "charged", r.used("api", "u"), 1)
		want(t, "slots held", r.used("slots", "u"), 0)
	})
}

var thousand = hourly("thousand", strategy.FixedWindow, 1000)
