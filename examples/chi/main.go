// This example limits a Chi service with route groups.
package main

import (
	"encoding/json"
	"io"
	"net/http"
	"time"

	"github.com/go-chi/chi/v5"

	"github.com/sluice/sluice/chilimit"
	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/examples/internal/demo"
)

func main() {
	demo.Main(app,
		"for i in 1 2 3 4; do curl -i $URL/hello; done    # 3 a minute for each IP",
		"curl -i -H 'X-User: ada' $URL/me                # 5 a minute for each user",
	)
}

func app(counters store.Store) (http.Handler, error) {
	limiter, err := core.New(core.Config{
		Store: counters,
		User:  func(r *core.Request) string { return user(r.HTTP) },
	})
	if err != nil {
		return nil, err
	}
	// Beside a group's own rule, the cap is not spent by requests which that rule refuses.
	service := core.Rule{Name: "service", Limit: core.Calendar(1000, core.Second, time.UTC), Key: core.Global()}

	router := chi.NewRouter()
	router.Group(func(public chi.Router) {
		public.Use(chilimit.New(limiter, service, core.Rule{Name: "hello", Limit: core.SlidingWindow(3, time.Minute)}))
		public.Get("/hello", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "hello\n") })
	})
	router.Group(func(account chi.Router) {
		account.Use(chilimit.New(limiter, service, core.Rule{Name: "me", Limit: core.SlidingWindow(5, time.Minute), Key: core.ByUser()}))
		account.Get("/me", func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			_ = json.NewEncoder(w).Encode(map[string]string{"user": user(r)})
		})
	})
	return router, nil
}

// user stands in for real authentication, and believes a header.
func user(r *http.Request) string { return r.Header.Get("X-User") }
