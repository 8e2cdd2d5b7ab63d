package parity

import (
	"context"
	"fmt"
	"log/slog"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/metrics"
	"github.com/sluice/sluice/core/metrics/figures"
	"github.com/sluice/sluice/internal/stores"
	"github.com/sluice/sluice/otelsluice"
)

// A table has the value of each series, by its name without Prometheus's suffixes.
type table map[string]float64

func (t table) add(name string, value float64, labels ...attribute.KeyValue) {
	set := attribute.NewSet(labels...)
	name = strings.NewReplacer(".", "_", "_seconds", "", "_total", "").Replace(name)
	t[name+"{"+set.Encoded(attribute.DefaultEncoder())+"}"] = value
}

func (t table) addBucket(name string, bound any, n uint64, labels []attribute.KeyValue) {
	t.add(name+"_bucket", float64(n), append([]attribute.KeyValue{attribute.String("le", fmt.Sprint(bound))}, labels...)...)
}

func (t table) addTotals(name string, sum float64, count uint64, labels []attribute.KeyValue) {
	t.add(name+"_sum", sum, labels...)
	t.add(name+"_count", float64(count), labels...)
	t.addBucket(name, "+Inf", count, labels)
}

func fromPrometheus(t *testing.T, registry *prometheus.Registry) table {
	families, err := registry.Gather()
	if err != nil {
		t.Fatal(err)
	}
	out := table{}
	for _, family := range families {
		for _, m := range family.Metric {
			var labels []attribute.KeyValue
			for _, pair := range m.Label {
				labels = append(labels, attribute.String(pair.GetName(), pair.GetValue()))
			}
			switch h := m.Histogram; {
			case h == nil:
				out.add(family.GetName(), m.Counter.GetValue()+m.Gauge.GetValue(), labels...)
			case h.GetSampleCount() > 0 || len(labels) == 0: // OpenTelemetry has a rule's from its first wait
				out.addTotals(family.GetName(), h.GetSampleSum(), h.GetSampleCount(), labels)
				for _, b := range h.Bucket {
					out.addBucket(family.GetName(), b.GetUpperBound(), b.GetCumulativeCount(), labels)
				}
			}
		}
	}
	return out
}

func fromOpenTelemetry(t *testing.T, reader sdkmetric.Reader) table {
	var data metricdata.ResourceMetrics
	if err := reader.Collect(t.Context(), &data); err != nil {
		t.Fatal(err)
	}
	out := table{}
	for _, m := range data.ScopeMetrics[0].Metrics {
		var points []metricdata.DataPoint[float64]
		switch series := m.Data.(type) {
		case metricdata.Sum[float64]:
			points = series.DataPoints
		case metricdata.Gauge[float64]:
			points = series.DataPoints
		case metricdata.Histogram[float64]:
			for _, p := range series.DataPoints {
				out.addTotals(m.Name, p.Sum, p.Count, p.Attributes.ToSlice())
				var n uint64
				for i, bound := range p.Bounds {
					n += p.BucketCounts[i]
					out.addBucket(m.Name, bound, n, p.Attributes.ToSlice())
				}
			}
		}
		for _, p := range points {
			out.add(m.Name, p.Value, p.Attributes.ToSlice()...)
		}
	}
	return out
}

type reloads struct{}

func (reloads) Reloads() (succeeded, failed uint64) { return 3, 1 }

func TestBothExportersGiveTheSameFigures(t *testing.T) {
	stores.Each(t, func(t *testing.T, open stores.Opener) {
		limiter, err := core.New(core.Config{Store: open(), Logger: slog.New(slog.DiscardHandler)})
		if err != nil {
			t.Fatal(err)
		}
		registry, reader := prometheus.NewPedanticRegistry(), sdkmetric.NewManualReader()
		registry.MustRegister(metrics.New(limiter, metrics.Config{Policy: reloads{}}))
		if _, err := otelsluice.New(limiter, otelsluice.Config{MeterProvider: sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader)), Policy: reloads{}}); err != nil {
			t.Fatal(err)
		}
		gate, err := limiter.Gate(
			core.Rule{Name: "api", Limit: core.FixedWindow(4, time.Hour)},
			core.Rule{Name: "trial", Limit: core.FixedWindow(1, time.Hour), Shadow: true},
			core.Rule{Name: "jobs", Limit: core.Concurrency(1).Queue(9), Local: true},
			core.Rule{Name: "overload", Limit: core.Adaptive()})
		if err != nil {
			t.Fatal(err)
		}
		// Some figures exist only while an adaptive rule limits a route.
		slow, err := limiter.Gate(core.Rule{Name: "slow", Limit: core.Adaptive().Latency(time.Millisecond)})
		if err != nil {
			t.Fatal(err)
		}
		for range 17 {
			search := &core.Request{Parts: map[string]string{"route": "/search"}}
			if err := slow.Do(t.Context(), search, func(context.Context) error { time.Sleep(10 * time.Millisecond); return nil }); err != nil {
				t.Fatal(err)
			}
		}
		var wg sync.WaitGroup
		defer wg.Wait()
		for range 6 {
			wg.Go(func() {
				_ = gate.Do(t.Context(), &core.Request{IP: netip.MustParseAddr("192.0.2.1")}, func(context.Context) error { time.Sleep(time.Second); return nil })
			})
			time.Sleep(125 * time.Millisecond)
		}
		time.Sleep(1750 * time.Millisecond) // two have ended, one is at work and one waits

		want, got := fromPrometheus(t, registry), fromOpenTelemetry(t, reader)
		names := ""
		for series, value := range want {
			if other, ok := got[series]; !ok || other != value {
				t.Errorf("%s is %v in Prometheus, and %v in OpenTelemetry (present: %v)", series, value, other, ok)
			}
			names += series
		}
		if len(got) != len(want) {
			t.Errorf("Prometheus has %v\nand OpenTelemetry %v", want, got)
		}
		for f := range figures.All() {
			if !strings.Contains(names, strings.ReplaceAll(f.Name, ".", "_")) {
				t.Errorf("%s was not compared", f.Name)
			}
		}
		for series, value := range (table{"sluice_queued_requests{rule=jobs}": 1, "sluice_wait_duration_count{rule=jobs}": 2, "sluice_refusals{reason=limit,rule=api}": 2}) {
			if got[series] != value {
				t.Errorf("%s is %v, want %v", series, got[series], value)
			}
		}
	})
}
