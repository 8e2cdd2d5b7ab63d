// This example slows crawlers that spread their requests over the addresses of a network.
package main

import (
	"fmt"
	"net/http"
	"time"

	"github.com/sluice/sluice/chilimit"
	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/examples/internal/demo"
)

func main() {
	demo.Main(app, `curl -s -o /dev/null -w '%{http_code}\n' "$URL/pages/[1-61]"   # the last is refused`)
}

func app(counters store.Store) (http.Handler, error) {
	limiter, err := core.New(core.Config{Store: counters})
	if err != nil {
		return nil, err
	}
	free := []string{"/robots.txt", "/static/*"}
	limit := chilimit.New(limiter,
		core.Rule{Name: "address", Limit: core.SlidingWindow(60, time.Minute), Except: free},
		core.Rule{Name: "network", Limit: core.SlidingWindow(300, time.Minute), Except: free, Key: core.ByNetwork(24, 48)},
	)
	return limit(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "a page") })), nil
}
