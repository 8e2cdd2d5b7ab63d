package overload

import (
	"context"
	"log/slog"
	"net/http"
	"strconv"
	"testing"
	"time"

	"github.com/failsafe-go/failsafe-go/adaptivelimiter"
	"github.com/failsafe-go/failsafe-go/priority"
	gcl "github.com/platinummonkey/go-concurrency-limits/core"
	"github.com/platinummonkey/go-concurrency-limits/limit"
	gcllimiter "github.com/platinummonkey/go-concurrency-limits/limiter"
	"github.com/platinummonkey/go-concurrency-limits/strategy"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/store/memstore"
)

// A limiter decides on a request without blocking its caller. It calls decided with the
// function that ends the request, or with nil to refuse it.
type limiter func(_ request, decided func(done func()))

// A contestant makes one replica's limiter, whose clock is ahead by skew.
type contestant struct {
	name string
	make func(_ *testing.T, _ *scenario, skew time.Duration) limiter
}

var (
	sluice    = contestant{"Sluice", newSluice}
	noLimiter = contestant{"No limiter", func(*testing.T, *scenario, time.Duration) limiter {
		return func(_ request, decided func(func())) { decided(func() {}) }
	}}
	// The peers have their default settings, and use no time of day.
	peers = []contestant{
		{"failsafe-go", newFailsafe},
		{"Gradient2", concurrencyLimits(func() gcl.Limit { return limit.NewDefaultGradient2Limit("", nil, nil) })},
		{"Vegas", concurrencyLimits(func() gcl.Limit { return limit.NewDefaultVegasLimit("", nil, nil) })},
	}
)

func newSluice(t *testing.T, s *scenario, skew time.Duration) limiter {
	rule := core.Rule{Name: "overload", Limit: core.Adaptive()}
	if s.critical > 0 {
		rule.Priority = func(r *core.Request) int { return map[string]int{"true": 1}[r.Plan] }
	}
	if s.tenants {
		rule.FairBy = core.ByUser()
	}
	clock := func() time.Time { return time.Now().Add(skew) }
	l, err := core.New(core.Config{Store: memstore.New(memstore.Config{Now: clock}), Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	gate, err := l.Gate(rule)
	if err != nil {
		t.Fatal(err)
	}
	return func(r request, decided func(func())) {
		go func() {
			pass, _ := gate.Enter(context.Background(), &core.Request{User: strconv.Itoa(r.tenant), Plan: strconv.FormatBool(r.critical)})
			if pass.Allowed {
				decided(func() { pass.Done(http.StatusOK) })
			} else {
				decided(nil)
			}
		}()
	}
}

func newFailsafe(t *testing.T, s *scenario, _ time.Duration) limiter {
	if s.critical > 0 || s.tenants {
		return newPrioritizedFailsafe(t, s)
	}
	l := adaptivelimiter.NewBuilder[struct{}]().Build()
	return func(_ request, decided func(func())) {
		if permit, ok := l.TryAcquirePermit(); ok {
			decided(permit.Record)
		} else {
			decided(nil)
		}
	}
}

// newPrioritizedFailsafe has that library's own priorities and fairness, calibrated ten times a second.
func newPrioritizedFailsafe(t *testing.T, s *scenario) limiter {
	builder := adaptivelimiter.NewPrioritizerBuilder()
	if s.tenants {
		builder = builder.WithUsageTracker(priority.NewUsageTracker(5*time.Second, 100))
	}
	prioritizer := builder.Build()
	t.Cleanup(prioritizer.ScheduleCalibrations(t.Context(), 100*time.Millisecond))
	l := adaptivelimiter.NewBuilder[struct{}]().BuildPrioritized(prioritizer)
	return func(r request, decided func(func())) {
		go func() {
			ctx := priority.ContextWithPriority(priority.ContextWithUser(context.Background(), strconv.Itoa(r.tenant)), priority.Medium)
			if r.critical {
				ctx = priority.ContextWithPriority(ctx, priority.VeryHigh)
			}
			if permit, err := l.AcquirePermit(ctx); err == nil {
				decided(permit.Record)
			} else {
				decided(nil)
			}
		}()
	}
}

// concurrencyLimits makes the default limiter of go-concurrency-limits, with one of its algorithms.
func concurrencyLimits(algorithm func() gcl.Limit) func(*testing.T, *scenario, time.Duration) limiter {
	return func(t *testing.T, _ *scenario, _ time.Duration) limiter {
		const window, leastLatency, samples = int64(time.Second), int64(100 * time.Microsecond), 100 // its defaults
		a := algorithm()
		l, err := gcllimiter.NewDefaultLimiter(a, window, window, leastLatency, samples,
			strategy.NewSimpleStrategy(a.EstimatedLimit()), limit.NoopLimitLogger{}, gcl.EmptyMetricRegistryInstance)
		if err != nil {
			t.Fatal(err)
		}
		return func(_ request, decided func(func())) {
			if listener, ok := l.Acquire(context.Background()); ok {
				decided(listener.OnSuccess)
			} else {
				decided(nil)
			}
		}
	}
}
