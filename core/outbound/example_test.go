package outbound_test

import (
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/outbound"
)

func ExampleTransport() {
	limiter, err := core.New(core.Config{})
	if err != nil {
		log.Fatal(err)
	}
	gate, err := limiter.Gate(core.Rule{Name: "vendor", Limit: core.LeakyBucket(95, time.Second).Queue(1000)})
	if err != nil {
		log.Fatal(err)
	}
	client := &http.Client{Transport: outbound.Transport(gate, nil), Timeout: 30 * time.Second}

	vendor := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", "60")
		w.WriteHeader(http.StatusTooManyRequests)
	}))
	defer vendor.Close()

	for range 2 {
		resp, err := client.Get(vendor.URL)
		if refused, ok := errors.AsType[*core.RefusedError](err); ok {
			fmt.Println("not sent; try again in", refused.RetryAfter.Round(time.Minute))
		} else if err == nil {
			fmt.Println(resp.Status)
			_ = resp.Body.Close()
		}
	}
	// Output:
	// 429 Too Many Requests
	// not sent; try again in 1m0s
}

func ExamplePauseFor() {
	limiter, err := core.New(core.Config{})
	if err != nil {
		log.Fatal(err)
	}
	gate, err := limiter.Gate(core.Rule{Name: "vendor", Limit: core.LeakyBucket(95, time.Second)})
	if err != nil {
		log.Fatal(err)
	}
	transport := outbound.Transport(gate, nil, outbound.PauseFor(func(resp *http.Response) time.Duration {
		if resp.StatusCode == http.StatusTooManyRequests { // This vendor never says for how long.
			return time.Minute
		}
		return 0
	}))
	client := &http.Client{Transport: transport, Timeout: 30 * time.Second}

	vendor := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusTooManyRequests)
	}))
	defer vendor.Close()

	for range 2 {
		resp, err := client.Get(vendor.URL)
		if refused, ok := errors.AsType[*core.RefusedError](err); ok {
			fmt.Println("not sent; try again in", refused.RetryAfter.Round(time.Minute))
		} else if err == nil {
			fmt.Println(resp.Status)
			_ = resp.Body.Close()
		}
	}
	// Output:
	// 429 Too Many Requests
	// not sent; try again in 1m0s
}
