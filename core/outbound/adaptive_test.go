package outbound_test

import (
	"fmt"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/outbound"
)

// A narrowVendor takes so many calls of 100 ms at once, and rejects the rest quickly.
type narrowVendor struct {
	slots            chan struct{}
	status           int
	served, rejected atomic.Int64
}

func (v *narrowVendor) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.URL.Host == "wide.example" {
		time.Sleep(100 * time.Millisecond)
		return &http.Response{StatusCode: http.StatusOK}, nil
	}
	select {
	case v.slots <- struct{}{}:
		time.Sleep(100 * time.Millisecond)
		<-v.slots
		v.served.Add(1)
		return &http.Response{StatusCode: http.StatusOK}, nil
	default:
		time.Sleep(2 * time.Millisecond)
		v.rejected.Add(1)
		return &http.Response{StatusCode: v.status}, nil
	}
}

func TestAdaptiveFollowsAVendorsRejections(t *testing.T) {
	for _, c := range []struct{ slots, status int }{{10, http.StatusTooManyRequests}, {3, http.StatusTooManyRequests}, {40, http.StatusServiceUnavailable}} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				limiter, _ := core.New(core.Config{Logger: slog.New(slog.DiscardHandler)})
				gate, _ := limiter.Gate(core.Rule{Name: "vendor", Limit: core.Adaptive()})
				vendor := &narrowVendor{slots: make(chan struct{}, c.slots), status: c.status}
				client := &http.Client{Transport: outbound.Transport(gate, vendor)}
				get := func(url string) error {
					resp, err := client.Get(url)
					if err == nil {
						resp.Body.Close()
					}
					return err
				}
				const seconds = 10
				capacity := int64(10 * c.slots * seconds)
				var wg sync.WaitGroup
				for i := range 3 * capacity {
					wg.Go(func() { _ = get("http://narrow.example") }) // The vendor counts the results.
					if i%10 == 0 {
						wg.Go(func() {
							if err := get("http://wide.example"); err != nil {
								t.Errorf("a call to another host: %v", err)
							}
						})
					}
					time.Sleep(seconds * time.Second / time.Duration(3*capacity))
				}
				wg.Wait()
				served, rejected, found := vendor.served.Load(), vendor.rejected.Load(), limiter.Stats().Rules[0].Adaptive
				if served < capacity*9/10 || 5*rejected >= served+rejected || fmt.Sprint(found.Cause, found.Routes) != "pushback[narrow.example]" {
					t.Errorf("%d of a possible %d were served, and %d rejected; %+v", served, capacity, rejected, found)
				}
			})
		})
	}
}
