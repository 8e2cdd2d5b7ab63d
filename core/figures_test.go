package core_test

import (
	"context"
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/internal/stores"
)

func TestFiguresAreTheHeaders(t *testing.T) {
	banning := core.Rule{Limit: core.FixedWindow(2, time.Minute), Ban: time.Hour}
	for _, rule := range []core.Rule{
		{Limit: core.TokenBucket(7, time.Minute).Burst(3)}, {Limit: core.SlidingWindow(2, time.Minute)}, {Limit: core.Calendar(2, core.Hour, time.UTC)}, banning,
	} {
		rule.Name = "r"
		t.Run(rule.Limit.String(), func(t *testing.T) {
			stores.Each(t, func(t *testing.T, open stores.Opener) {
				var observed string
				served := newDoor(t, core.Config{Store: open(), Observe: func(d core.Decision) {
					observed = fmt.Sprintln(d.Capacity, d.Remaining, d.Reset.Unix())
				}}, rule)
				entered := newDoor(t, core.Config{}, rule)
				for i := range 5 {
					time.Sleep(300 * time.Millisecond)
					h := served.answer(httptest.NewRequest(http.MethodGet, "/", nil), 1+i%3).Header()
					want := fmt.Sprintln(h.Get("X-RateLimit-Limit"), h.Get("X-RateLimit-Remaining"), h.Get("X-RateLimit-Reset"))
					pass := entered.enter(client)
					equal(t, "the pass", fmt.Sprintln(pass.Capacity, pass.Remaining, pass.Reset.Unix()), want)
					equal(t, "the decision", observed, want)
				}
			})
		})
	}
}

func TestFiguresWithNoHeaders(t *testing.T) {
	for name, c := range map[string]struct {
		config              core.Config
		limit               core.Limit
		capacity, remaining int64
	}{
		"unlimited": {core.Config{}, core.Unlimited(), math.MaxInt64, math.MaxInt64},
		"slots":     {core.Config{}, core.Concurrency(3), 3, 2},
		"denied":    {core.Config{Deny: []string{client.IP.String()}}, core.Cooldown(day), 0, 0},
	} {
		var decision core.Decision
		c.config.Observe = func(d core.Decision) { decision = d }
		pass := newDoor(t, c.config, core.Rule{Name: "r", Limit: c.limit}).enter(client)
		pass.Done(0)
		want := fmt.Sprint(c.capacity, c.remaining, true)
		equal(t, name+" pass", fmt.Sprint(pass.Capacity, pass.Remaining, pass.Reset.IsZero()), want)
		equal(t, name+" decision", fmt.Sprint(decision.Capacity, decision.Remaining, decision.Reset.IsZero()), want)
	}
}

func TestEveryDecisionHasTheRequestsContext(t *testing.T) {
	type key struct{}
	stores.Each(t, func(t *testing.T, open stores.Opener) {
		var seen []string
		d := newDoor(t, core.Config{Store: open(), Deny: []string{"user:mallory"}, Observe: func(d core.Decision) {
			seen = append(seen, fmt.Sprint(d.Reason, "=", d.Context.Value(key{})))
		}}, core.Rule{Name: "r", Limit: core.Cooldown(day), Timeout: time.Second})
		for i, r := range []*core.Request{client, client, {User: "mallory"}, {}} {
			_ = d.Do(context.WithValue(t.Context(), key{}, i), r, func(ctx context.Context) error {
				<-ctx.Done()
				return nil
			})
		}
		equal(t, "decisions", fmt.Sprint(seen), "[=0 timeout=0 limit=1 denied=2 no_client=3]")
	})
}

func TestUnlimitedPlanNeedsNoKey(t *testing.T) {
	d := newDoor(t, core.Config{MaxBody: 4}, core.Rule{
		Name: "r", Limit: core.Cooldown(day), Key: core.ByJSON("email"), Plans: map[string]core.Limit{"internal": core.Unlimited()},
	})
	large := request("/\n\n12345")
	d.refuses(large, core.ReasonBadRequest, 0)
	large.Plan = "internal"
	d.allows(large, math.MaxInt64)
}
