package ginlimit_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/ginlimit"
)

func Example() {
	router := gin.New()
	limiter, _ := core.New(core.Config{}) // in memory, by IP; only a bad Config is an error
	router.Use(ginlimit.New(limiter, core.Rule{Name: "api", Limit: core.SlidingWindow(100, time.Minute)}))
	router.GET("/", func(*gin.Context) {})

	w := httptest.NewRecorder()
	router.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
	fmt.Println(w.Code, w.Header().Get("X-RateLimit-Remaining"))
	// Output: 200 99
}

func ExampleCoverage() {
	limiter, _ := core.New(core.Config{})
	gate, _ := limiter.Gate(
		core.Rule{Name: "api", Limit: core.SlidingWindow(100, time.Minute), Routes: []string{"/api/*"}, Except: []string{"/api/users/me"}},
		core.Rule{Name: "login", Limit: core.SlidingWindow(5, time.Minute), Routes: []string{"POST /login"}},
	)
	router := gin.New()
	router.Use(ginlimit.FromGate(gate))
	router.GET("/api/orders", func(*gin.Context) {})
	router.GET("/api/users/:id", func(*gin.Context) {})
	router.POST("/sign-in", func(*gin.Context) {})

	fmt.Print(ginlimit.Coverage(router, gate))
	// Output:
	// GET   /api/orders     api
	// GET   /api/users/:id  api (partly)
	// POST  /sign-in        no rule
	// rule "login": Routes: "POST /login" matches no route
}
