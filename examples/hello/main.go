// This example is the README's program. It gives each IP address 100 requests a minute.
package main

import (
	"log"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/ginlimit"
)

func main() {
	limiter, err := core.New(core.Config{}) // counts in memory, by IP
	if err != nil {
		log.Fatal(err)
	}
	api := core.Rule{Name: "api", Limit: core.SlidingWindow(100, time.Minute)}

	router := gin.Default()
	router.Use(ginlimit.New(limiter, api))
	router.GET("/", func(c *gin.Context) { c.String(200, "hello\n") })
	log.Fatal(router.Run("localhost:8080"))
}
