// Package mounting tests the admin handler in each router. It stands apart so
// that the routers stay out of the go.sum of those who import admin.
package mounting

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/gin-gonic/gin"
	"github.com/go-chi/chi/v5"
	"github.com/labstack/echo/v4"
	echo5 "github.com/labstack/echo/v5"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/admin"
)

func TestMountsUnderAnyPrefix(t *testing.T) {
	limiter, err := core.New(core.Config{})
	if err == nil {
		_, err = limiter.Gate(core.Rule{Name: "api", Limit: core.FixedWindow(3, time.Hour)})
	}
	if err != nil {
		t.Fatal(err)
	}
	page, err := admin.New(limiter, admin.Config{Authorize: admin.BasicAuth("kim", "secret")})
	if err != nil {
		t.Fatal(err)
	}
	gin.SetMode(gin.TestMode)
	g, e, c, mux, stripped := gin.New(), echo.New(), chi.NewRouter(), http.NewServeMux(), http.NewServeMux()

	g.Any("/ops/limits/*path", gin.WrapH(page))    // Gin
	e.Any("/ops/limits/*", echo.WrapHandler(page)) // Echo
	c.Mount("/ops/limits", page)                   // Chi
	mux.Handle("/ops/limits/", page)               // net/http

	e5 := echo5.New()
	e5.Any("/ops/limits/*", echo5.WrapHandler(page))
	stripped.Handle("/ops/limits/", http.StripPrefix("/ops/limits/", page))

	for name, router := range map[string]http.Handler{"gin": g, "echo": e, "echo5": e5, "chi": c, "mux": mux, "stripped": stripped} {
		for _, call := range []struct{ method, path, want string }{
			{http.MethodGet, "", "<title>Sluice</title>"},
			{http.MethodGet, "api/state", `"name":"api"`},
			{http.MethodPost, "api/reset", `"client":"ip=192.0.2.9"`},
		} {
			r := httptest.NewRequest(call.method, "/ops/limits/"+call.path, strings.NewReader(`{"rule": "api", "key": {"ip": "192.0.2.9"}}`))
			r.SetBasicAuth("kim", "secret")
			w := httptest.NewRecorder()
			if router.ServeHTTP(w, r); w.Code != http.StatusOK || !strings.Contains(w.Body.String(), call.want) {
				t.Errorf("%s, %q: status %d, %.200s", name, call.path, w.Code, w.Body)
			}
		}
	}
}
