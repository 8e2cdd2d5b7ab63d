// This example limits an Echo v4 service with middleware on each route.
package main

import (
	"net/http"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/echolimit"
	"github.com/sluice/sluice/examples/internal/demo"
)

func main() {
	demo.Main(app,
		"for i in 1 2 3 4; do curl -i $URL/hello; done    # 3 a minute for each IP",
		"curl -i -H 'X-User: ada' $URL/me                # 5 a minute for each user",
	)
}

func app(counters store.Store) (http.Handler, error) {
	limiter, err := core.New(core.Config{Store: counters})
	if err != nil {
		return nil, err
	}
	// One name is one counter, however many routes have it.
	service := core.Rule{Name: "service", Limit: core.Calendar(1000, core.Second, time.UTC), Key: core.Global()}
	perIP := core.Rule{Name: "hello", Limit: core.SlidingWindow(3, time.Minute)}
	perUser := core.Rule{Name: "me", Limit: core.SlidingWindow(5, time.Minute), Key: echolimit.Key(user)}

	e := echo.New()
	e.GET("/hello", hello, echolimit.New(limiter, perIP, service))
	e.GET("/me", me, echolimit.New(limiter, perUser, service))
	return e, nil
}

// user stands in for real authentication, and believes a header.
func user(c echo.Context) string { return c.Request().Header.Get("X-User") }

func hello(c echo.Context) error { return c.String(http.StatusOK, "hello\n") }

func me(c echo.Context) error { return c.JSON(http.StatusOK, map[string]string{"user": user(c)}) }
