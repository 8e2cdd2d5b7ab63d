// This service fails unless each router serves one request and refuses the next.
package main

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/gin-gonic/gin"
	"github.com/go-chi/chi/v5"
	"github.com/labstack/echo/v4"

	"github.com/sluice/sluice/chilimit"
	"github.com/sluice/sluice/core"
	_ "github.com/sluice/sluice/core/admin"
	_ "github.com/sluice/sluice/core/event"
	_ "github.com/sluice/sluice/core/metrics"
	_ "github.com/sluice/sluice/core/policy"
	_ "github.com/sluice/sluice/core/store/redisstore"
	"github.com/sluice/sluice/echolimit"
	"github.com/sluice/sluice/ginlimit"
)

var once = core.Rule{Name: "once", Limit: core.SlidingWindow(1, time.Hour)}

var routers = map[string]func(*core.Limiter) http.Handler{
	"ginlimit": func(limiter *core.Limiter) http.Handler {
		gin.SetMode(gin.ReleaseMode)
		router := gin.New()
		router.GET("/", ginlimit.New(limiter, once), func(*gin.Context) {})
		return router
	},
	"echolimit": func(limiter *core.Limiter) http.Handler {
		e := echo.New()
		e.GET("/", func(echo.Context) error { return nil }, echolimit.New(limiter, once))
		return e
	},
	"chilimit": func(limiter *core.Limiter) http.Handler {
		router := chi.NewRouter()
		router.With(chilimit.New(limiter, once)).Get("/", func(http.ResponseWriter, *http.Request) {})
		return router
	},
}

func main() {
	for name, build := range routers {
		limiter, err := core.New(core.Config{})
		if err != nil {
			log.Fatal(err)
		}
		router := build(limiter)
		for _, want := range []int{http.StatusOK, http.StatusTooManyRequests} {
			w := httptest.NewRecorder()
			if router.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil)); w.Code != want {
				log.Fatalf("%s: got %d, want %d", name, w.Code, want)
			}
		}
		fmt.Println(name, "limits a route")
	}
}
