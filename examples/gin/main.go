// This example limits a Gin service with one router.Use.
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
		"for i in 1 2 3 4; do curl -i $URL/hello; done    # 3 a minute for each IP",
		"curl -i -H 'X-User: ada' $URL/me                # 5 a minute for each user",
	)
}

func app(counters store.Store) (http.Handler, error) {
	limiter, err := core.New(core.Config{
		Store: counters,
		User: func(r *core.Request) string {
			user, _ := r.Value("user").(string)
			return user
		},
	})
	if err != nil {
		return nil, err
	}

	router := gin.New()
	router.Use(gin.Recovery(), authenticate)
	router.Use(ginlimit.New(limiter,
		core.Rule{Name: "hello", Routes: []string{"GET /hello"}, Limit: core.SlidingWindow(3, time.Minute)},
		core.Rule{Name: "me", Routes: []string{"GET /me"}, Limit: core.SlidingWindow(5, time.Minute), Key: core.ByUser()},
		core.Rule{Name: "service", Limit: core.Calendar(1000, core.Second, time.UTC), Key: core.Global()},
	))
	router.GET("/hello", func(c *gin.Context) { c.String(http.StatusOK, "hello\n") })
	router.GET("/me", func(c *gin.Context) { c.JSON(http.StatusOK, gin.H{"user": c.GetString("user")}) })
	return router, nil
}

// authenticate stands in for real authentication, and believes a header.
func authenticate(c *gin.Context) { c.Set("user", c.GetHeader("X-User")) }
