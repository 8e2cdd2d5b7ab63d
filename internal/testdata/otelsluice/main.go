// This program fails unless OpenTelemetry's SDK reads a limiter's two decisions.
package main

import (
	"context"
	"fmt"
	"log"
	"strings"
	"time"

	"go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/otelsluice"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	ctx, reader, limiter := context.Background(), metric.NewManualReader(), must(core.New(core.Config{}))
	gate := must(limiter.Gate(core.Rule{Name: "once", Limit: core.SlidingWindow(1, time.Hour), Key: core.Global()}))
	must(otelsluice.New(limiter, otelsluice.Config{MeterProvider: metric.NewMeterProvider(metric.WithReader(reader))}))
	for range 2 {
		must(gate.Enter(ctx, &core.Request{})).Done(0)
	}

	var read metricdata.ResourceMetrics
	if err := reader.Collect(ctx, &read); err != nil {
		log.Fatal(err)
	}
	var decisions int64
	for _, scope := range read.ScopeMetrics {
		for _, m := range scope.Metrics {
			if sum, ok := m.Data.(metricdata.Sum[int64]); ok && strings.HasPrefix(m.Name, "sluice.decisions") {
				for _, point := range sum.DataPoints {
					decisions += point.Value
				}
			}
		}
	}
	if decisions != 2 {
		log.Fatalf("read %d decisions, want 2: %+v", decisions, read)
	}
	fmt.Println("otelsluice reports decisions")
}
