package chilimit_test

import (
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"time"

	"github.com/sluice/sluice/chilimit"
	"github.com/sluice/sluice/core"
)

func dropRateHeaders(h http.Header) {
	maps.DeleteFunc(h, func(name string, _ []string) bool {
		return strings.HasPrefix(name, "X-Ratelimit-") || strings.HasPrefix(name, "Ratelimit")
	})
}

func limited(handler http.Handler) http.Handler {
	limiter, _ := core.New(core.Config{Headers: core.HeadersBoth})
	return chilimit.New(limiter, core.Rule{Name: "api", Limit: core.SlidingWindow(1, time.Minute)})(handler)
}

// A reverse proxy adds the upstream's headers to the gate's, so a client would get two of each.
func Example_reverseProxy() {
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("X-RateLimit-Limit", "5000")
	}))
	defer upstream.Close()
	target, _ := url.Parse(upstream.URL)

	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.ModifyResponse = func(res *http.Response) error {
		dropRateHeaders(res.Header)
		return nil
	}

	w := httptest.NewRecorder()
	limited(proxy).ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
	fmt.Println(w.Code, w.Header().Values("X-RateLimit-Limit"))
	// Output: 200 [1]
}

// A shared cache would show one client's figures to all. A refusal is never stored.
func Example_sharedCache() {
	handler := limited(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Cache-Control", "public, max-age=60")
		dropRateHeaders(w.Header())
	}))

	for range 2 {
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
		fmt.Println(w.Code, w.Header().Get("Cache-Control"), w.Header().Values("X-RateLimit-Remaining"), w.Header().Values("RateLimit"))
	}
	// Output:
	// 200 public, max-age=60 [] []
	// 429 no-store [0] ["api";r=0;t=60;a=0;w=60]
}
