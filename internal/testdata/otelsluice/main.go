// This program checks that an installed otelsluice counts a refusal.
package main

import (
	"context"
	"log"
	"time"

	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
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
	ctx, limiter, reader := context.Background(), must(core.New(core.Config{})), sdkmetric.NewManualReader()
	must(otelsluice.New(limiter, otelsluice.Config{MeterProvider: sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))}))
	gate := must(limiter.Gate(core.Rule{Name: "api", Limit: core.SlidingWindow(1, time.Hour), Key: core.Global()}))
	for range 3 {
		must(gate.Enter(ctx, nil)).Done(200)
	}

	var data metricdata.ResourceMetrics
	if err := reader.Collect(ctx, &data); err != nil {
		log.Fatal(err)
	}
	refusals := 0.0
	for _, m := range data.ScopeMetrics[0].Metrics {
		if m.Name == "sluice.refusals" {
			for _, point := range m.Data.(metricdata.Sum[float64]).DataPoints {
				refusals += point.Value
			}
		}
	}
	if refusals != 2 {
		log.Fatalf("got %v refusals, want 2", refusals)
	}
}
