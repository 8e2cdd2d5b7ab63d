package chilimit_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/go-chi/chi/v5"

	"github.com/sluice/sluice/chilimit"
	"github.com/sluice/sluice/core"
)

func Example() {
	r := chi.NewRouter()
	limiter, _ := core.New(core.Config{})
	r.Use(chilimit.New(limiter, core.Rule{Name: "api", Limit: core.SlidingWindow(100, time.Minute)}))
	r.Get("/", func(http.ResponseWriter, *http.Request) {})

	w := httptest.NewRecorder()
	r.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
	fmt.Println(w.Code, w.Header().Get("X-RateLimit-Remaining"))
	// Output: 200 99
}

func Example_serveMux() {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /users/{id}", func(http.ResponseWriter, *http.Request) {})
	limiter, _ := core.New(core.Config{})
	handler := chilimit.New(limiter, core.Rule{Name: "api", Limit: core.SlidingWindow(1, time.Minute), Key: core.ByRoute()})(mux)

	for _, path := range []string{"/users/1", "/users/2"} {
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, httptest.NewRequest(http.MethodGet, path, nil))
		fmt.Println(w.Code)
	}
	// Output:
	// 200
	// 429
}

func ExampleCoverage() {
	limiter, _ := core.New(core.Config{})
	gate, _ := limiter.Gate(core.Rule{Name: "writes", Limit: core.SlidingWindow(10, time.Minute), Routes: []string{"POST /users"}})
	r := chi.NewRouter()
	r.Use(chilimit.FromGate(gate))
	r.Route("/users", func(users chi.Router) {
		users.Post("/", func(http.ResponseWriter, *http.Request) {})
		users.Get("/{id}", func(http.ResponseWriter, *http.Request) {})
	})

	fmt.Print(chilimit.Coverage(r, gate))
	// Output:
	// POST  /users/      writes
	// GET   /users/{id}  no rule
}
