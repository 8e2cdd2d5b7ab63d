package echo5limit_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/labstack/echo/v5"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/echo5limit"
)

func Example() {
	e := echo.New()
	limiter, _ := core.New(core.Config{})
	e.Use(echo5limit.New(limiter, core.Rule{Name: "api", Limit: core.TokenBucket(10, time.Second).Burst(30)}))
	e.GET("/", func(*echo.Context) error { return nil })

	w := httptest.NewRecorder()
	e.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
	fmt.Println(w.Code, w.Header().Get("X-RateLimit-Remaining"))
	// Output: 200 29
}

func ExampleCoverage() {
	limiter, _ := core.New(core.Config{})
	gate, _ := limiter.Gate(core.Rule{Name: "users", Limit: core.SlidingWindow(100, time.Minute), Routes: []string{"/api/users/{id}"}})
	e := echo.New()
	api := e.Group("/api", echo5limit.FromGate(gate))
	api.GET("/users/:id", func(*echo.Context) error { return nil })
	api.Any("/orders", func(*echo.Context) error { return nil })

	fmt.Print(echo5limit.Coverage(e, gate))
	// Output:
	// *    /api/orders     no rule
	// GET  /api/users/:id  users
}
