package overload

import (
	"log/slog"
	"net/http"
	"testing"
	"time"

	"github.com/failsafe-go/failsafe-go/adaptivelimiter"
	"github.com/failsafe-go/failsafe-go/priority"
	gcl "github.com/platinummonkey/go-concurrency-limits/core"
	"github.com/platinummonkey/go-concurrency-limits/limit"
	gcllimiter "github.com/platinummonkey/go-concurrency-limits/limiter"
	"github.com/platinummonkey/go-concurrency-limits/strategy"

	"github.com/sluice/sluice/chilimit"
	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/store/memstore"
)

// A middleware refuses a request by not calling the next handler.
type middleware = func(next http.Handler) http.Handler

// A contestant makes one replica's limiter, whose clock is ahead by skew.
type contestant struct {
	name string
	make func(_ *testing.T, _ *service, skew time.Duration) middleware
}

// tenantHeader names a request's tenant, in a service that has tenants.
const tenantHeader = "Tenant"

var (
	sluice    = contestant{"Sluice", sluiceWith(core.Rule{})}
	noLimiter = contestant{"None", func(*testing.T, *service, time.Duration) middleware {
		return func(next http.Handler) http.Handler { return next }
	}}
	// The peers have their default settings, and use no time of day.
	peers = []contestant{
		{"failsafe-go", newFailsafe},
		{"Gradient2", concurrencyLimits(func() gcl.Limit { return limit.NewDefaultGradient2Limit("", nil, nil) })},
		{"Vegas", concurrencyLimits(func() gcl.Limit { return limit.NewDefaultVegasLimit("", nil, nil) })},
	}
	contestants = append([]contestant{sluice, noLimiter}, peers...)
)

// sluiceWith makes a gate with one adaptive rule, which takes its other settings from base.
func sluiceWith(base core.Rule) func(*testing.T, *service, time.Duration) middleware {
	return func(t *testing.T, s *service, skew time.Duration) middleware {
		rule := base
		rule.Name = "overload"
		rule.Limit = core.Adaptive()
		if s.critical > 0 {
			rule.Priority = func(r *core.Request) int { return int(oneIf(callOf(r.HTTP).request.critical)) }
		}
		if s.tenants {
			rule.FairBy = core.ByHeader(tenantHeader)
		}
		store := memstore.New(memstore.Config{Now: func() time.Time { return time.Now().Add(skew) }})
		l, err := core.New(core.Config{Store: store, Logger: slog.New(slog.DiscardHandler)})
		if err != nil {
			t.Fatal(err)
		}
		return chilimit.New(l, rule)
	}
}

// guard makes a middleware of a function that returns nil to refuse a request, or else
// the function to call when the handler has returned.
func guard(acquire func(*http.Request) (release func())) middleware {
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if release := acquire(r); release != nil {
				next.ServeHTTP(w, r)
				release()
			}
		})
	}
}

func newFailsafe(t *testing.T, s *service, _ time.Duration) middleware {
	if s.critical > 0 || s.tenants {
		return newPrioritizedFailsafe(t, s)
	}
	l := adaptivelimiter.NewBuilder[struct{}]().Build()
	return guard(func(*http.Request) func() {
		if permit, ok := l.TryAcquirePermit(); ok {
			return permit.Record
		}
		return nil
	})
}

// newPrioritizedFailsafe has that library's own priorities and fairness, calibrated ten times a second.
func newPrioritizedFailsafe(t *testing.T, s *service) middleware {
	builder := adaptivelimiter.NewPrioritizerBuilder()
	if s.tenants {
		builder = builder.WithUsageTracker(priority.NewUsageTracker(5*time.Second, 100))
	}
	prioritizer := builder.Build()
	t.Cleanup(prioritizer.ScheduleCalibrations(t.Context(), 100*time.Millisecond))
	l := adaptivelimiter.NewBuilder[struct{}]().BuildPrioritized(prioritizer)
	return guard(func(r *http.Request) func() {
		class := priority.Medium
		if callOf(r).request.critical {
			class = priority.VeryHigh
		}
		ctx := priority.ContextWithUser(r.Context(), r.Header.Get(tenantHeader))
		if permit, err := l.AcquirePermit(priority.ContextWithPriority(ctx, class)); err == nil {
			return permit.Record
		}
		return nil
	})
}

// concurrencyLimits makes the default limiter of go-concurrency-limits, with one of its algorithms.
func concurrencyLimits(algorithm func() gcl.Limit) func(*testing.T, *service, time.Duration) middleware {
	return func(t *testing.T, _ *service, _ time.Duration) middleware {
		const ( // These are the library's defaults.
			window       = int64(time.Second)
			leastLatency = int64(100 * time.Microsecond)
			samples      = 100
		)
		a := algorithm()
		l, err := gcllimiter.NewDefaultLimiter(a, window, window, leastLatency, samples,
			strategy.NewSimpleStrategy(a.EstimatedLimit()), limit.NoopLimitLogger{}, gcl.EmptyMetricRegistryInstance)
		if err != nil {
			t.Fatal(err)
		}
		return guard(func(r *http.Request) func() {
			if listener, ok := l.Acquire(r.Context()); ok {
				return listener.OnSuccess
			}
			return nil
		})
	}
}
