// This example keeps a service at full output while its database slows down. It sends
// itself traffic, and prints what becomes of that each second.
package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	mathrand "math/rand/v2"
	"net/http"
	"os"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/chilimit"
	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/admin"
	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/examples/internal/demo"
)

func main() {
	demo.Main(
		func(counters store.Store) (http.Handler, error) {
			password := rand.Text()
			fmt.Println("The password for admin is", password)
			handler, limiter, err := app(counters, password)
			if err == nil {
				go watch(context.Background(), handler, limiter, os.Stdout)
			}
			return handler, err
		},
		"curl -X POST '$URL/database?query=200ms'    # four times slower: free users are shed",
		"for i in $(seq 10); do curl $URL/search; done                      # most are shed",
		"for i in $(seq 10); do curl -H 'X-Plan: paid' $URL/search; done    # none is",
		"curl -X POST '$URL/database?query=50ms'     # as it was",
		"$URL/admin/                                 # in a browser, as admin",
	)
}

func app(counters store.Store, password string) (http.Handler, *core.Limiter, error) {
	limiter, err := core.New(core.Config{
		Store: counters,
		// This stands in for real authentication, and believes a header.
		Plan:   func(r *core.Request) string { return r.HTTP.Header.Get("X-Plan") },
		Logger: slog.New(slog.DiscardHandler), // the table says more
	})
	if err != nil {
		return nil, nil, err
	}
	priorities := map[string]int{"paid": 1}
	protect := chilimit.New(limiter, core.Rule{
		Name:     "overload",
		Limit:    core.Adaptive(),
		Priority: func(r *core.Request) int { return priorities[r.Plan] },
		FairBy:   core.ByIP(),
	})

	page, err := admin.New(limiter, admin.Config{Authorize: admin.BasicAuth("admin", password)})
	if err != nil {
		return nil, nil, err
	}

	db := &database{connections: make(chan struct{}, 40)}
	db.queryTime.Store(int64(50 * time.Millisecond))
	mux := http.NewServeMux()
	mux.Handle("GET /search", protect(http.HandlerFunc(db.search)))
	mux.HandleFunc("POST /database", db.setQueryTime)
	mux.Handle("/admin/", page)
	return mux, limiter, nil
}

// A database has a pool of connections, for which queries wait.
type database struct {
	connections chan struct{}
	queryTime   atomic.Int64 // on average
}

func (db *database) search(w http.ResponseWriter, _ *http.Request) {
	db.connections <- struct{}{}
	mean := time.Duration(db.queryTime.Load())
	time.Sleep(mean/2 + mathrand.N(mean))
	<-db.connections
	fmt.Fprintln(w, "3 results")
}

func (db *database) setQueryTime(w http.ResponseWriter, r *http.Request) {
	d, err := time.ParseDuration(r.URL.Query().Get("query"))
	if err != nil || d < time.Millisecond || d > time.Second {
		http.Error(w, "query must be a time from 1ms to 1s, as in ?query=200ms", http.StatusBadRequest)
		return
	}
	db.queryTime.Store(int64(d))
	fmt.Fprintf(w, "A query now takes %v, so the database can do %.0f a second.\n", d, float64(cap(db.connections))/d.Seconds())
}
