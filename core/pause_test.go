package core_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/internal/stores"
)

func (d door) pause(rule string, r *core.Request, length time.Duration) {
	d.t.Helper()
	d.must(d.Limiter().Pause(context.Background(), rule, r, length))
}

func TestPauseRefusesThoseThatCannotWait(t *testing.T) {
	onEachStore(t, func(t *testing.T, d door) {
		d.allows(client, 4)
		d.pause("r", client, 10*time.Second)
		d.pause("r", client, time.Second) // the longer stands
		time.Sleep(4 * time.Second)
		d.refuses(client, core.ReasonLimit, 6*time.Second)
		u := d.peek("r", client)
		equal(t, "used", u.Used, 1)
		equal(t, "paused for", time.Until(u.PausedUntil), 6*time.Second)
		equal(t, "banned", u.BannedUntil, time.Time{})
		time.Sleep(6 * time.Second)
		d.allows(client, 3) // its refusal has started no ban

		d.pause("r", client, time.Hour)
		d.must(d.Limiter().Unban(context.Background(), "r", client))
		d.allows(client, 2)

		d.must(d.Limiter().Ban(context.Background(), "r", client, time.Minute))
		d.pause("r", client, time.Second)
		d.refuses(client, core.ReasonBanned, time.Minute)
		if err := d.Limiter().Pause(context.Background(), "r", client, 0); !errors.Is(err, core.ErrInvalidBan) {
			t.Errorf("a pause of no length: got %v", err)
		}
	}, core.Rule{Name: "r", Limit: core.SlidingWindow(5, day), Ban: time.Hour})
}

func TestPauseHoldsBackThoseThatWait(t *testing.T) {
	for name, limit := range map[string]core.Limit{
		"leaky":   core.LeakyBucket(1, time.Second).Queue(100),
		"token":   core.TokenBucket(1, time.Second),
		"sliding": core.SlidingWindow(1, time.Second),
		"fixed":   core.FixedWindow(1, time.Second),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			stores.Each(t, func(t *testing.T, open stores.Opener) {
				rule := core.Rule{Name: "r", Limit: limit, Wait: time.Minute}
				a, b := newDoor(t, core.Config{Store: open()}, rule), newDoor(t, core.Config{Store: open()}, rule)
				start := time.Now()
				left := make([]time.Duration, 10)
				var wg sync.WaitGroup
				for i := range left {
					wg.Go(func() {
						equal(t, "allowed", a.enter(client).Allowed, true)
						left[i] = time.Since(start)
					})
				}
				time.Sleep(1500 * time.Millisecond)
				b.pause("r", client, 3*time.Second)
				wg.Wait()
				slices.Sort(left)
				for i, at := range left {
					if at > 1500*time.Millisecond && at < 4500*time.Millisecond || i > 0 && at-left[i-1] < time.Second || at > 13*time.Second {
						t.Fatalf("they left at %v", left)
					}
				}
			})
		})
	}
}

func TestPauseCountsTowardsTheWait(t *testing.T) {
	onEachStore(t, func(t *testing.T, d door) {
		d.pause("r", client, 11*time.Second)
		d.refuses(client, core.ReasonLimit, 11*time.Second)
		time.Sleep(5 * time.Second)

		start := time.Now()
		var wg sync.WaitGroup
		wg.Go(func() { d.refuses(client, core.ReasonLimit, 5*time.Second) })
		time.Sleep(time.Second)
		d.pause("r", client, 10*time.Second)
		wg.Wait()
		equal(t, "waited", time.Since(start), 6*time.Second)

		ctx, cancel := context.WithCancel(context.Background())
		time.AfterFunc(time.Second, cancel)
		_, err := d.Enter(ctx, client)
		equal(t, "error", err, context.Canceled)
		d.allows(client, 2) // nobody has spent anything
		equal(t, "allowed after", time.Since(start), 11*time.Second)
	}, core.Rule{Name: "r", Limit: core.SlidingWindow(3, day), Wait: 10 * time.Second})
}

func TestPauseReachesASlotsQueue(t *testing.T) {
	for _, paused := range []string{"slots", "rate"} {
		t.Run(paused, func(t *testing.T) {
			onEachStore(t, func(t *testing.T, d door) {
				first, start := d.allows(client, 9), time.Now()
				var wg sync.WaitGroup
				wg.Go(func() { d.allows(client, 8).Done(http.StatusOK) })
				synctest.Wait()
				d.pause(paused, client, time.Minute)
				first.Done(http.StatusOK)
				wg.Wait()
				equal(t, "waited", time.Since(start), time.Minute)
			}, core.Rule{Name: "slots", Limit: core.Concurrency(1).Queue(1)}, core.Rule{Name: "rate", Limit: core.FixedWindow(10, day), Wait: time.Hour})
		})
	}
}

func TestALargeBodySitsOutAPause(t *testing.T) {
	onEachStore(t, func(t *testing.T, d door) {
		upload := func() *core.Request {
			r := httptest.NewRequest(http.MethodPost, "/", strings.NewReader(`{"id":"a","text":"`+strings.Repeat("x", 200_000)+`"}`))
			r.Header.Set("Content-Type", "application/json")
			return &core.Request{IP: client.IP, HTTP: r}
		}
		d.pause("r", client, 11*time.Second)
		d.refuses(upload(), core.ReasonLimit, 11*time.Second)
		time.Sleep(5 * time.Second)
		start := time.Now()
		d.allows(upload(), 2).Done(http.StatusOK)
		equal(t, "waited", time.Since(start), 6*time.Second)
	}, core.Rule{Name: "r", Limit: core.SlidingWindow(3, day), Wait: 10 * time.Second},
		core.Rule{Name: "id", Limit: core.SlidingWindow(30, day), Key: core.ByJSON("id")})
}
