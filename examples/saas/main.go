// This example gives a Gin API quotas by plan, points for each route, a tighter
// limit on creation, free 304s and a page that shows what is left.
package main

import (
	"net/http"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/examples/internal/demo"
	"github.com/sluice/sluice/ginlimit"
)

func main() {
	gin.SetMode(gin.ReleaseMode)
	demo.Main(app,
		"curl -i $URL/issues                               # 60 an hour for each IP",
		"curl -i -H 'X-User: ada' $URL/issues              # 5,000 an hour; grace has 15,000",
		`curl -i -H 'If-None-Match: "v1"' $URL/issues      # a 304 is free`,
		"curl -i -H 'X-User: ada' -X POST $URL/issues      # 5 points; 80 a minute",
		"curl -H 'X-User: ada' $URL/rate_limit             # what is left",
	)
}

// plans stands in for the table of accounts.
var plans = map[string]string{"ada": "pro", "grace": "enterprise"}

func rules() []core.Rule {
	hourly := core.Rule{
		Name:  "hourly",
		Key:   core.ByUser(), // or the IP, for an anonymous client
		Limit: core.FixedWindow(60, time.Hour),
		Plans: map[string]core.Limit{
			"pro":        core.FixedWindow(5_000, time.Hour),
			"enterprise": core.FixedWindow(15_000, time.Hour),
		},
		Except: []string{"GET /rate_limit"},
		Refund: notModified,
	}
	points := core.Rule{
		Name:   "points",
		Key:    core.Join(core.ByUser(), core.ByRoute()),
		Limit:  core.SlidingWindow(900, time.Minute),
		Cost:   pointsOf,
		Except: []string{"GET /rate_limit"},
		Refund: notModified,
		Header: "X-Points",
	}
	creation := []string{"POST /issues"}
	return []core.Rule{
		hourly,
		points,
		{Name: "create-minute", Routes: creation, Key: core.ByUser(), Limit: core.SlidingWindow(80, time.Minute)},
		{Name: "create-hour", Routes: creation, Key: core.ByUser(), Limit: core.SlidingWindow(500, time.Hour)},
	}
}

func notModified(status int) bool { return status == http.StatusNotModified }

func pointsOf(r *core.Request) int64 {
	switch r.HTTP.Method {
	case http.MethodGet, http.MethodHead, http.MethodOptions:
		return 1
	}
	return 5
}

func app(counters store.Store) (http.Handler, error) {
	limiter, err := core.New(core.Config{
		Store: counters,
		User: func(r *core.Request) string {
			name, _ := r.Value("user").(string)
			return name
		},
		Plan: func(r *core.Request) string { return plans[r.User] },
	})
	if err != nil {
		return nil, err
	}

	router := gin.New()
	router.Use(gin.Recovery(), authenticate, ginlimit.New(limiter, rules()...))
	router.GET("/rate_limit", showQuotas(limiter))
	router.GET("/issues", listIssues)
	router.POST("/issues", func(c *gin.Context) { c.JSON(http.StatusCreated, gin.H{"state": "open"}) })
	router.GET("/issues/:id", func(c *gin.Context) { c.JSON(http.StatusOK, gin.H{"id": c.Param("id")}) })
	router.DELETE("/issues/:id", func(c *gin.Context) { c.Status(http.StatusNoContent) })
	return router, nil
}

// authenticate stands in for real authentication, and believes a header. An
// unknown name stays anonymous, or each made-up one would get a quota.
func authenticate(c *gin.Context) {
	if name := c.GetHeader("X-User"); plans[name] != "" {
		c.Set("user", name)
	}
}

func listIssues(c *gin.Context) {
	const version = `"v1"`
	c.Header("ETag", version)
	if c.GetHeader("If-None-Match") == version {
		c.Status(http.StatusNotModified)
		return
	}
	c.JSON(http.StatusOK, []gin.H{{"id": "1"}})
}

type quota struct {
	Limit     int64 `json:"limit"`
	Remaining int64 `json:"remaining"`
	Reset     int64 `json:"reset"`
}

// showQuotas lists the quotas that span routes. A route's points are in its own
// X-Points headers.
func showQuotas(limiter *core.Limiter) gin.HandlerFunc {
	return func(c *gin.Context) {
		quotas := map[string]quota{}
		for _, rule := range []string{"hourly", "create-minute", "create-hour"} {
			usage, err := limiter.Peek(c.Request.Context(), rule, ginlimit.Request(c))
			if err != nil {
				_ = c.AbortWithError(http.StatusServiceUnavailable, err)
				return
			}
			reset := usage.Reset.Add(time.Second - 1).Unix() // rounded up, as in the headers
			quotas[rule] = quota{usage.Capacity, usage.Remaining, reset}
		}
		c.JSON(http.StatusOK, quotas)
	}
}
