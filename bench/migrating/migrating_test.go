// Package migrating runs the code on both sides of docs/migrating.md.
package migrating

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/gin-gonic/gin"
	"github.com/go-chi/chi/v5"
	"github.com/go-chi/chi/v5/middleware"
	"github.com/go-chi/httprate"
	"github.com/labstack/echo/v4"
	echomiddleware "github.com/labstack/echo/v4/middleware"
	ulule "github.com/ulule/limiter/v3"
	ululegin "github.com/ulule/limiter/v3/drivers/middleware/gin"
	"github.com/ulule/limiter/v3/drivers/store/memory"

	"github.com/sluice/sluice/chilimit"
	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/echolimit"
	"github.com/sluice/sluice/ginlimit"
)

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// expectHundredEach sends 101 requests for each of two clients behind a proxy.
func expectHundredEach(t *testing.T, handler http.Handler) {
	t.Helper()
	for _, client := range []string{"203.0.113.7", "203.0.113.8"} {
		for i := range 101 {
			w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil)
			r.RemoteAddr = "10.0.0.1:4000"
			r.Header.Set("X-Forwarded-For", client)
			if handler.ServeHTTP(w, r); (w.Code == http.StatusTooManyRequests) != (i == 100) {
				t.Fatalf("request %d of %s got %d", i+1, client, w.Code)
			}
		}
	}
}

func TestFromHttprate(t *testing.T) {
	before := func(r chi.Router) {
		r.Use(middleware.ClientIPFromXFF("10.0.0.0/8"))
		r.Use(httprate.LimitBy(100, time.Minute, func(r *http.Request) (string, error) {
			return httprate.CanonicalizeIP(middleware.GetClientIP(r.Context())), nil
		}))
	}
	after := func(r chi.Router) {
		limiter, err := core.New(core.Config{TrustedProxies: []string{"10.0.0.0/8"}})
		check(err)
		r.Use(chilimit.New(limiter, core.Rule{Name: "api", Limit: core.SlidingWindow(100, time.Minute)}))
	}
	for _, limit := range []func(chi.Router){before, after} {
		r := chi.NewRouter()
		limit(r)
		r.Get("/", func(http.ResponseWriter, *http.Request) {})
		expectHundredEach(t, r)
	}
}

func TestFromUlule(t *testing.T) {
	before := func(router *gin.Engine) {
		rate, err := ulule.NewRateFromFormatted("100-M")
		check(err)
		router.Use(ululegin.NewMiddleware(ulule.New(memory.NewStore(), rate)))
	}
	after := func(router *gin.Engine) {
		limiter, err := core.New(core.Config{TrustedProxies: []string{"10.0.0.0/8"}})
		check(err)
		router.Use(ginlimit.New(limiter, core.Rule{Name: "api", Limit: core.FixedWindow(100, time.Minute)}))
	}
	gin.SetMode(gin.TestMode)
	for _, limit := range []func(*gin.Engine){before, after} {
		router := gin.New()
		limit(router)
		expectHundredEach(t, router)
	}
}

func TestFromEcho(t *testing.T) {
	before := func(e *echo.Echo) {
		e.IPExtractor = echo.ExtractIPFromXFFHeader()
		e.Use(echomiddleware.RateLimiter(echomiddleware.NewRateLimiterMemoryStoreWithConfig(
			echomiddleware.RateLimiterMemoryStoreConfig{Rate: 0.01, Burst: 100},
		)))
	}
	after := func(e *echo.Echo) {
		limiter, err := core.New(core.Config{TrustedProxies: []string{"private"}})
		check(err)
		e.Use(echolimit.New(limiter, core.Rule{Name: "api", Limit: core.TokenBucket(36, time.Hour).Burst(100)}))
	}
	for _, limit := range []func(*echo.Echo){before, after} {
		e := echo.New()
		limit(e)
		expectHundredEach(t, e)
	}
}
