package otelsluice_test

import (
	"context"
	"fmt"
	"log/slog"
	"math"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/otelsluice"
)

var ada = &core.Request{IP: netip.MustParseAddr("192.0.2.1"), User: "ada"}

// A service is a gate with an exporter on its limiter.
type service struct {
	*core.Gate
	exporter *otelsluice.Exporter
}

func start(t testing.TB, config otelsluice.Config, rules ...core.Rule) (s service) {
	limiter, err := core.New(core.Config{Logger: slog.New(slog.DiscardHandler), Deny: []string{"user:mallory"}})
	if err != nil {
		t.Fatal(err)
	}
	if s.exporter, err = otelsluice.New(limiter, config); err != nil {
		t.Fatal(err)
	}
	if s.Gate, err = limiter.Gate(rules...); err != nil {
		t.Fatal(err)
	}
	return s
}

func (s service) send(ctx context.Context, r *core.Request, n int) {
	for range n {
		pass, _ := s.Enter(ctx, r)
		pass.Done(200)
	}
}

func newReader(options ...sdkmetric.ManualReaderOption) (sdkmetric.Reader, otelsluice.Config) {
	reader := sdkmetric.NewManualReader(options...)
	return reader, otelsluice.Config{MeterProvider: sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))}
}

func encode(set attribute.Set) string { return set.Encoded(attribute.DefaultEncoder()) }

// collect returns a line for each series, once it has checked that it has the wanted ones.
func collect(t *testing.T, reader sdkmetric.Reader, wanted ...string) (lines []string) {
	t.Helper()
	var data metricdata.ResourceMetrics
	if err := reader.Collect(t.Context(), &data); err != nil {
		t.Fatal(err)
	}
	for _, scope := range data.ScopeMetrics {
		for _, m := range scope.Metrics {
			switch series := m.Data.(type) {
			case metricdata.Sum[float64]:
				for _, p := range series.DataPoints {
					lines = append(lines, fmt.Sprintf("%s{%s} %v", m.Name, encode(p.Attributes), p.Value))
				}
			case metricdata.Gauge[float64]:
				for _, p := range series.DataPoints {
					lines = append(lines, fmt.Sprintf("%s{%s} %v", m.Name, encode(p.Attributes), p.Value))
				}
			case metricdata.Histogram[float64]:
				for _, p := range series.DataPoints {
					lines = append(lines, fmt.Sprintf("%s{%s} %v%s in %d", m.Name, encode(p.Attributes), p.Sum, m.Unit, p.Count))
				}
			}
		}
	}
	for _, line := range wanted {
		if !slices.Contains(lines, line) {
			t.Errorf("no %s in\n%s", line, strings.Join(lines, "\n"))
		}
	}
	return lines
}

func TestFigures(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reader, config := newReader()
		s := start(t, config, core.Rule{Name: "api", Limit: core.TokenBucket(1, 2*time.Second), Wait: time.Minute})
		s.send(t.Context(), ada, 3)
		s.send(t.Context(), &core.Request{User: "mallory"}, 2)
		collect(t, reader, "sluice.decisions{result=allowed,rule=api} 3", "sluice.refusals{reason=denied,rule=} 2", "sluice.wait.duration{rule=api} 4s in 2")

		if err := s.exporter.Close(); err != nil {
			t.Fatal(err)
		}
		s.send(t.Context(), ada, 1)
		if lines := collect(t, reader, "sluice.wait.duration{rule=api} 4s in 2"); len(lines) != 1 {
			t.Errorf("a closed exporter reports %v", lines)
		}
	})
}

func TestDeltas(t *testing.T) {
	reader, config := newReader(sdkmetric.WithTemporalitySelector(func(sdkmetric.InstrumentKind) metricdata.Temporality { return metricdata.DeltaTemporality }))
	s := start(t, config, core.Rule{Name: "api", Limit: core.SlidingWindow(99, time.Hour)})
	for _, n := range []int{5, 2} {
		s.send(t.Context(), ada, n)
		collect(t, reader, fmt.Sprint("sluice.decisions{result=allowed,rule=api} ", n))
	}
}

func TestLimitersShareAProvider(t *testing.T) {
	reader, config := newReader()
	for n, name := range []string{"a", "b"} {
		config.Attributes = []attribute.KeyValue{attribute.String("limiter", name)}
		start(t, config, core.Rule{Name: "api", Limit: core.SlidingWindow(99, time.Hour)}).send(t.Context(), ada, n+1)
	}
	collect(t, reader, "sluice.decisions{limiter=a,result=allowed,rule=api} 1", "sluice.decisions{limiter=b,result=allowed,rule=api} 2")
}

func TestSeriesFollowTheRulesAndNotTheClients(t *testing.T) {
	reader, config := newReader()
	s := start(t, config, core.Rule{Name: "goes", Limit: core.SlidingWindow(1, time.Hour), Key: core.ByUser()})
	before := len(collect(t, reader))
	for i := range 1000 {
		s.send(t.Context(), &core.Request{User: fmt.Sprint("user", i), Event: fmt.Sprint("event", i)}, 2)
	}
	if after := len(collect(t, reader, "sluice.refusals{reason=limit,rule=goes} 1000")); after != before {
		t.Errorf("%d series have become %d", before, after)
	}
	if err := s.Update(core.Policy{Rules: []core.Rule{{Name: "comes", Limit: core.SlidingWindow(1, time.Hour)}}}); err != nil {
		t.Fatal(err)
	}
	if lines := collect(t, reader, "sluice.slots.in_use{rule=comes} 0"); strings.Contains(strings.Join(lines, ""), "goes") {
		t.Errorf("a rule that is gone still has series: %v", lines)
	}
}

func TestSpanEvents(t *testing.T) {
	each := core.TokenBucket(1, 2*time.Second)
	for name, c := range map[string]struct {
		rule    core.Rule
		request *core.Request
		want    []string
	}{
		"allowed": {core.Rule{Limit: core.SlidingWindow(9, time.Hour)}, ada, nil},
		"refused": {core.Rule{Limit: each}, ada, []string{"sluice.refused{reason=limit,retry_after=2,rule=api}"}},
		"shadow":  {core.Rule{Limit: each, Shadow: true}, ada, []string{"sluice.shadow_refused{reason=limit,retry_after=2,rule=api}"}},
		"waited":  {core.Rule{Limit: each, Wait: time.Minute}, ada, []string{"sluice.waited{rule=api,waited=2}"}},
		"denied":  {core.Rule{Limit: each}, &core.Request{User: "mallory"}, []string{"sluice.refused{reason=denied,rule=}"}},
		"timeout": {core.Rule{Limit: core.Concurrency(1), Timeout: time.Second}, ada, []string{"sluice.refused{reason=timeout,rule=api}"}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c.rule.Name, c.rule.Key = "api", core.ByUser()
				s := start(t, otelsluice.Config{}, c.rule)
				s.send(t.Context(), c.request, 1) // with no span

				spans := tracetest.NewSpanRecorder()
				ctx, span := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans)).Tracer("test").Start(t.Context(), "request")
				_ = s.Do(ctx, c.request, func(context.Context) error { time.Sleep(time.Minute); return nil })
				span.End()
				var got []string
				for _, event := range spans.Ended()[0].Events() {
					got = append(got, event.Name+"{"+encode(attribute.NewSet(event.Attributes...))+"}")
				}
				if status := spans.Ended()[0].Status(); !slices.Equal(got, c.want) || status.Code != codes.Unset {
					t.Errorf("the span has %v, and the status %v", got, status)
				}
			})
		})
	}
}

func TestNilLimiter(t *testing.T) {
	if _, err := otelsluice.New(nil, otelsluice.Config{}); err == nil || !strings.Contains(err.Error(), "core.New") {
		t.Error(err)
	}
}

var limits = map[string]core.Limit{"allowed": core.TokenBucket(1e15, time.Second), "refused": core.FixedWindow(1, time.Hour)}

func TestCountingAllocatesNothing(t *testing.T) {
	for name, limit := range limits {
		_, config := newReader()
		s := start(t, config, core.Rule{Name: "api", Limit: limit})
		least := math.Inf(1) // of many, since the race detector empties pools at random
		for range 100 {
			least = min(least, testing.AllocsPerRun(1, func() { s.send(t.Context(), ada, 1) }))
		}
		if least != 0 {
			t.Errorf("a request that is %s makes %v allocations", name, least)
		}
	}
}
