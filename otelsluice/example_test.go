package otelsluice_test

import (
	"context"
	"fmt"
	"log"
	"time"

	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/otelsluice"
)

func Example() {
	limiter, err := core.New(core.Config{})
	if err != nil {
		log.Fatal(err)
	}
	reader := sdkmetric.NewManualReader()
	provider := sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))

	exporter, err := otelsluice.New(limiter, otelsluice.Config{MeterProvider: provider})
	if err != nil {
		log.Fatal(err)
	}
	defer exporter.Close()

	gate, _ := limiter.Gate(core.Rule{Name: "mail", Limit: core.SlidingWindow(3, time.Hour), Key: core.ByUser()})
	for range 5 {
		_ = gate.Do(context.Background(), &core.Request{User: "ada"}, func(context.Context) error { return nil })
	}

	var data metricdata.ResourceMetrics
	_ = reader.Collect(context.Background(), &data)
	for _, m := range data.ScopeMetrics[0].Metrics {
		if m.Name != "sluice.refusals" {
			continue
		}
		for _, point := range m.Data.(metricdata.Sum[float64]).DataPoints {
			if rule, _ := point.Attributes.Value("rule"); rule.AsString() == "mail" {
				fmt.Println(m.Name, point.Value)
			}
		}
	}
	// Output: sluice.refusals 2
}
