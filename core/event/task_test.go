package event_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/event"
	"github.com/sluice/sluice/internal/stores"
)

func TestShaping(t *testing.T) {
	slot := func(limit core.Limit) core.Rule {
		return core.Rule{Name: "slot", Limit: limit, Key: core.ByConnection()}
	}
	for name, test := range map[string]struct {
		rules []core.Rule
		want  []string
	}{
		"no queue": {
			[]core.Rule{slot(core.Concurrency(1))},
			[]string{"0s b busy", "0s c busy", "0s d busy", "1s a done"},
		},
		"queue": {
			[]core.Rule{slot(core.Concurrency(1).Queue(2))},
			[]string{"0s d busy", "1s a done", "2s b done", "3s c done"},
		},
		"drop oldest": {
			[]core.Rule{slot(core.Concurrency(1).Queue(2).DropOldest())},
			[]string{"0s b dropped", "1s a done", "2s c done", "3s d done"},
		},
		"an event over the rate pushes none out of the queue": {
			[]core.Rule{slot(core.Concurrency(1).Queue(1).DropOldest()), {Name: "rate", Limit: core.FixedWindow(2, time.Hour)}},
			[]string{"0s c limit", "0s d limit", "1s a done", "2s b done"},
		},
		"wait": {
			[]core.Rule{{Name: "rate", Limit: core.TokenBucket(1, 2*time.Second), Wait: 5 * time.Second}},
			[]string{"0s d limit", "1s a done", "3s b done", "5s c done"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			stores.Each(t, func(t *testing.T, open stores.Opener) {
				c := only(t, core.Config{Store: open()}, test.rules...)
				for _, name := range []string{"a", "b", "c", "d"} {
					c.Go(c.work(name, time.Second))
				}
				c.expect(test.want...)
			})
		})
	}
}

func TestOrder(t *testing.T) {
	for name, send := range map[string]func(*event.Guard, event.Event, event.Handler){"Post": (*event.Guard).Post, "Go": (*event.Guard).Go} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				rule := core.Rule{Name: "all", Limit: core.Unlimited()}
				if name == "Go" {
					rule.Limit = core.Concurrency(1).Queue(100)
				}
				c := only(t, core.Config{}, rule)
				var want []string
				for i := range 100 {
					e, handler := c.work(fmt.Sprint(i), 0)
					send(c.Guard, e, handler)
					want = append(want, fmt.Sprintf("0s %d done", i))
				}
				c.expect(want...)
			})
		})
	}
}

func TestOnlyGoIsOvertaken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := only(t, core.Config{})
		c.Go(c.work("go", 5*time.Second))
		c.Post(c.work("post", 2*time.Second))
		_ = c.Do(c.work("do", time.Second))
		c.expect("2s post done", "3s do done", "5s go done")
	})
}

func TestTimeoutNoticeComesBeforeTheLateResult(t *testing.T) {
	stores.Each(t, func(t *testing.T, open stores.Opener) {
		c := only(t, core.Config{Store: open()}, core.Rule{Name: "slow", Limit: core.Concurrency(1), Timeout: time.Second})
		c.Go(c.work("deaf", 3*time.Second))
		time.Sleep(2 * time.Second)
		c.Go(c.work("early", 0)) // the late handler still has the slot
		time.Sleep(2 * time.Second)

		slowReply := func(r event.Refusal) {
			time.Sleep(100 * time.Millisecond)
			c.note("alert %s", r.Reason)
		}
		err := c.Do(event.Event{Reply: slowReply}, func(ctx context.Context) error {
			if deadline, _ := ctx.Deadline(); time.Until(deadline) != time.Second {
				t.Errorf("the deadline is %v", deadline)
			}
			<-ctx.Done()
			c.note("alert %v by %s", ctx.Err(), event.RefusalOf(context.Cause(ctx)).Rule)
			return nil
		})
		if event.RefusalOf(err).Reason != core.ReasonTimeout {
			t.Errorf("Do returned %v", err)
		}
		c.Go(c.work("quick", 0))
		c.expect("1s deaf timeout", "2s early busy", "3s deaf done", "5.1s alert timeout", "5.1s alert context deadline exceeded by slow", "5.1s quick done")
	})
}

func TestAStuckReplyDoesNotKeepAHandlerRunning(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := only(t, core.Config{}, core.Rule{Name: "slow", Limit: core.Unlimited(), Timeout: time.Second})
		c.Go(event.Event{Reply: func(event.Refusal) { time.Sleep(30 * time.Second) }}, func(ctx context.Context) error {
			<-ctx.Done()
			c.note("stopped")
			return nil
		})
		c.expect("2s stopped")
	})
}

func TestMaxPending(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := only(t, core.Config{})
		refusals := 0
		for range 10_000 {
			c.Go(event.Event{Reply: func(r event.Refusal) {
				if r.Reason == core.ReasonBusy && r.RetryAfter == 1 {
					refusals++
				}
			}}, func(context.Context) error { time.Sleep(time.Second); return nil })
		}
		if time.Sleep(2 * time.Second); refusals != 10_000-128 || !c.allows("") {
			t.Errorf("%d were refused, or the places have not come back", refusals)
		}
	})
}

func TestCloseDropsWhatWaits(t *testing.T) {
	stores.Each(t, func(t *testing.T, open stores.Opener) {
		gate := newGate(t, core.Config{Store: open()}, core.Rule{Name: "one", Limit: core.Concurrency(1).Queue(5), Timeout: time.Hour})
		c := connect(t, newSockets(t, event.Config{Events: gate}), from("192.0.2.1"))
		running, _ := c.work("running", 0)
		c.Go(running, func(ctx context.Context) error {
			<-ctx.Done()
			c.note("%v", ctx.Err())
			return nil
		})
		c.Go(c.work("queued", 0))
		c.Post(c.work("posted", 0))
		time.AfterFunc(time.Second, c.Close)
		if err := c.Do(c.work("behind", 0)); !errors.Is(err, event.ErrClosed) {
			t.Errorf("Do returned %v", err)
		}
		c.expect("1s context canceled")
		if stats := gate.Limiter().Stats().Rules[0]; stats.Slots != 0 || stats.Waiting != 0 {
			t.Errorf("%d slots are held and %d events wait", stats.Slots, stats.Waiting)
		}
	})
}

func TestHandlersOwnRefusalIsNotSent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		backend := newGate(t, core.Config{}, core.Rule{Name: "backend", Limit: core.Unlimited(), Timeout: time.Second})
		c := only(t, core.Config{}, core.Rule{Name: "events", Limit: core.Unlimited(), Timeout: time.Hour})
		e, slow := c.work("a", 2*time.Second)
		err := c.Do(e, func(ctx context.Context) error { return backend.Do(ctx, from("192.0.2.1"), slow) })
		if got := event.RefusalOf(err).Rule; got != "backend" {
			t.Errorf("Do returns %v, want the handler's error", err)
		}
		c.expect("2s a done")
	})
}
