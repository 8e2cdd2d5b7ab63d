// This example gives a service Prometheus metrics and the admin page.
package main

import (
	"cmp"
	"crypto/rand"
	"flag"
	"fmt"
	"net/http"
	"time"

	"github.com/go-chi/chi/v5"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/sluice/sluice/chilimit"
	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/admin"
	"github.com/sluice/sluice/core/metrics"
	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/examples/internal/demo"
)

func main() {
	given := flag.String("password", "", "the admin page's `password`; the default is a random one, which is printed")
	demo.Main(
		func(counters store.Store) (http.Handler, error) {
			password := cmp.Or(*given, rand.Text())
			if *given == "" {
				fmt.Println("The password for admin is", password)
			}
			return app(counters, password)
		},
		"for i in 1 2 3 4; do curl -i $URL/hello; done    # 3 a minute for each IP",
		"curl -i -H 'X-User: ada' $URL/me                # 5 a minute for each user",
		"curl $URL/metrics",
		`curl -u admin $URL/admin/api/limit -d '{"rule": "me", "key": {"user": "ada"}, "limit": "50/1m"}'`,
		"$URL/admin/                                     # in a browser, as admin",
	)
}

func app(counters store.Store, password string) (http.Handler, error) {
	limiter, err := core.New(core.Config{
		Store: counters,
		// This stands in for real authentication, and believes a header.
		User: func(r *core.Request) string { return r.HTTP.Header.Get("X-User") },
	})
	if err != nil {
		return nil, err
	}
	router := chi.NewRouter()

	registry := prometheus.NewRegistry()
	registry.MustRegister(metrics.New(limiter, metrics.Config{}))
	router.Handle("/metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))

	page, err := admin.New(limiter, admin.Config{Authorize: admin.BasicAuth("admin", password)})
	if err != nil {
		return nil, err
	}
	router.Mount("/admin", page)

	hello := func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "hello") }
	router.With(chilimit.New(limiter, core.Rule{Name: "hello", Limit: core.SlidingWindow(3, time.Minute)})).Get("/hello", hello)
	router.With(chilimit.New(limiter, core.Rule{Name: "me", Limit: core.SlidingWindow(5, time.Minute), Key: core.ByUser()})).Get("/me", hello)
	return router, nil
}
