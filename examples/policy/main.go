// This example takes its limits from limits.yaml, and follows that file while
// it runs. From the repository's root:
//
//	go run ./examples/policy
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"

	"github.com/go-chi/chi/v5"

	"github.com/sluice/sluice/chilimit"
	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/policy"
	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/examples/internal/demo"
)

func main() {
	path := flag.String("policy", "examples/policy/limits.yaml", "the policy `file`")
	demo.Main(
		func(counters store.Store) (http.Handler, error) {
			return app(context.Background(), *path, counters, os.Stdout)
		},
		"for i in $(seq 12); do curl $URL/api/items; done             # a burst of 10; edit the file, and try again",
		"curl -i -H 'X-User: ada' -H 'X-Plan: pro' $URL/api/items     # a burst of 100",
		"curl -i \"$URL/api/search?q=three+word+query\"                 # costs 3 of 20",
		"for i in $(seq 6); do curl -d password=no $URL/login; done   # five failures earn a ban",
		"curl -o /dev/null $URL/files/big                             # 2 MiB at 512 KiB/s",
	)
}

// app follows the policy at path until ctx ends. It writes each route's rules to out.
func app(ctx context.Context, path string, counters store.Store, out io.Writer) (http.Handler, error) {
	file, err := policy.Open(path, policy.Config{
		Limiter: core.Config{Store: counters, User: header("X-User"), Plan: header("X-Plan")},
		Costs:   map[string]func(*core.Request) int64{"words": words},
	})
	if err != nil {
		return nil, err
	}
	go file.Watch(ctx)

	router := chi.NewRouter()
	router.Use(chilimit.FromGate(file.Gate()))
	router.Get("/api/health", say("ok\n"))
	router.Get("/api/items", say("[]\n"))
	router.Get("/api/search", say("[]\n"))
	router.Get("/files/{name}", say(strings.Repeat("x", 2<<20)))
	router.Post("/login", login)

	_, err = fmt.Fprintln(out, chilimit.Coverage(router, file.Gate()))
	return router, err
}

// words is the cost of a search.
func words(r *core.Request) int64 {
	return int64(max(len(strings.Fields(r.HTTP.URL.Query().Get("q"))), 1))
}

// header stands in for real authentication, and believes a header.
func header(name string) func(*core.Request) string {
	return func(r *core.Request) string { return r.HTTP.Header.Get(name) }
}

func login(w http.ResponseWriter, r *http.Request) {
	if r.PostFormValue("password") != "sesame" {
		http.Error(w, "wrong password", http.StatusUnauthorized)
	}
}

func say(text string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, text) }
}
