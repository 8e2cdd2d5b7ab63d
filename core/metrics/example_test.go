package metrics_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/metrics"
)

func Example() {
	limiter, err := core.New(core.Config{})
	if err != nil {
		log.Fatal(err)
	}
	mux := http.NewServeMux()

	registry := prometheus.NewRegistry()
	registry.MustRegister(metrics.New(limiter, metrics.Config{}))
	mux.Handle("/metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))

	gate, err := limiter.Gate(core.Rule{Name: "mail", Limit: core.FixedWindow(3, time.Hour), Key: core.ByUser()})
	if err != nil {
		log.Fatal(err)
	}
	for range 5 {
		_ = gate.Do(context.Background(), &core.Request{User: "ada"}, func(context.Context) error { return nil })
	}

	w := httptest.NewRecorder()
	mux.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	for line := range strings.Lines(w.Body.String()) {
		if strings.HasPrefix(line, "sluice_decisions_total") && strings.Contains(line, "mail") {
			fmt.Print(line)
		}
	}
	// Output:
	// sluice_decisions_total{result="allowed",rule="mail"} 3
	// sluice_decisions_total{result="refused",rule="mail"} 2
	// sluice_decisions_total{result="shadow_refused",rule="mail"} 0
}
