package core_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/store/redisstore"
	"github.com/sluice/sluice/internal/redistest"
	"github.com/sluice/sluice/internal/stores"
)

// These tests guard the other side of a limit: what is within it passes, and is told the truth.

func TestNeitherOrderNorShadowChangesABodysCheck(t *testing.T) {
	plain := core.Rule{Name: "plain", Limit: core.SlidingWindow(100, time.Minute)}
	fair := core.Rule{Name: "fair", Limit: core.Concurrency(5).Queue(5), FairBy: core.ByQuery("org")}
	form := "pad=" + strings.Repeat("x", 200_000) + "&org=other"
	for _, fairIsShadow := range []bool{true, false} {
		fair.Shadow, plain.Shadow = fairIsShadow, !fairIsShadow
		for _, rules := range [][]core.Rule{{plain, fair}, {fair, plain}} {
			r := httptest.NewRequest(http.MethodPost, "/?org=acme", strings.NewReader(form))
			r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
			var err error
			_ = newDoor(t, core.Config{}, rules...).Serve(httptest.NewRecorder(), r, plainAdapter{func(_ http.ResponseWriter, r *http.Request) int {
				_, err = io.ReadAll(r.Body)
				return 0
			}})
			equal(t, fmt.Sprintf("the read succeeds with %s first, and the fair rule in shadow %v", rules[0].Name, fairIsShadow), err == nil, fairIsShadow)
		}
	}
}

func TestAShadowRulesEventsChangeNoOtherKey(t *testing.T) {
	d := newDoor(t, core.Config{},
		core.Rule{Name: "live", Limit: core.SlidingWindow(2, time.Minute), Key: core.ByEvent()},
		core.Rule{Name: "shadow", Limit: core.SlidingWindow(2, time.Minute), Events: []string{"typing"}, Shadow: true})
	d.allows(&core.Request{Event: "typing"}, 1)
	d.allows(&core.Request{Event: "unlisted"}, 0)
}

var reserving = core.Rule{Name: "tokens", Limit: core.Calendar(100_000, core.Month, time.UTC), Settle: true, Cost: costOf(8000)}

func (d door) settleAt(pass core.Pass, actual int64) {
	ctx, cancel := pass.Context(context.Background())
	defer cancel()
	d.must(core.Settle(ctx, "tokens", actual))
	pass.Done(http.StatusOK)
}

func TestReservationsInFlightGiveAShortWait(t *testing.T) {
	onEachStore(t, func(t *testing.T, d door) {
		passes := make([]core.Pass, 20)
		var wg sync.WaitGroup
		for i := range passes {
			wg.Go(func() { passes[i] = d.enter(client) })
		}
		wg.Wait()
		passes = slices.DeleteFunc(passes, func(p core.Pass) bool {
			if !p.Allowed {
				equal(t, "the wait", p.RetryAfter, time.Second)
			}
			return !p.Allowed
		})
		equal(t, "admitted", len(passes), 12)
		for _, pass := range passes {
			d.settleAt(pass, 100)
		}
		d.settleAt(d.allows(client, 90_800), 95_000)
		if pass := d.enter(client); pass.Allowed || pass.RetryAfter < day {
			t.Errorf("with nothing in flight, got %+v", pass)
		}
	}, reserving)
}

func TestALateRefundLeavesTheUsageAfterAReset(t *testing.T) {
	for _, limit := range []core.Limit{reserving.Limit, core.SlidingWindow(100_000, day), core.FixedWindow(100_000, day)} {
		t.Run(limit.Strategy(), func(t *testing.T) {
			rule := reserving
			rule.Limit = limit
			onEachStore(t, func(t *testing.T, d door) {
				for range 2 {
					before := d.enter(client)
					time.Sleep(time.Millisecond)
					d.must(d.Limiter().Reset(context.Background(), "tokens", client))
					after := d.allows(client, 92_000)
					d.settleAt(before, 100)
					equal(t, "used", d.peek("tokens", client).Used, 8000)
					d.settleAt(after, 300)
					equal(t, "used", d.peek("tokens", client).Used, 300)
				}
			}, rule)
		})
	}
}

func TestAnUnusedCalendarResetsAtItsPeriodsEnd(t *testing.T) {
	onEachStore(t, func(t *testing.T, d door) {
		end := time.Now().UTC().Truncate(day).Add(day)
		equal(t, "Peek's reset", d.peek("r", client).Reset.UTC(), end)
		equal(t, "a free request's reset", d.allows(client, 5).Reset.UTC(), end)
	}, core.Rule{Name: "r", Limit: core.Calendar(5, core.Day, time.UTC), Cost: costOf(0)})
}

func TestAWarningOutlivesADeadReplica(t *testing.T) {
	t.Parallel()
	stores.InBubble(t, redistest.Shared(t), func(t *testing.T, open stores.Opener) {
		b, dying := &books{t: t}, open().(*redisstore.Store)
		rule := core.Rule{Name: "api", Limit: core.Calendar(5, core.Month, time.UTC), Refund: failed, WarnAt: []float64{0.8, 1}}
		living := newDoor(t, b.hook(core.Config{Store: open()}), rule)
		inFlight := newDoor(t, core.Config{Store: dying}, rule).enter(client)
		defer inFlight.Done(0)
		equal(t, "admitted", living.admitted(client, 5, http.StatusOK), 4)
		b.warned("0.8@4")

		time.Sleep(time.Minute)
		living.admitted(client, 1, http.StatusOK)
		b.warned("") // The request is still at work, and may be refunded.

		living.must(dying.Close())
		time.Sleep(16 * time.Second)
		living.admitted(client, 1, http.StatusOK)
		b.warned("1@5")
	})
}
