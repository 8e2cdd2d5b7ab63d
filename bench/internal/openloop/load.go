package openloop

import (
	"context"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"time"
)

// A Tally is what came of some requests.
type Tally struct {
	Served  int // These got a 200 in time.
	Refused int // These got a 429 or a 503.
	Failed  int // These got another status, or no answer in time.

	mu        sync.Mutex
	latencies []time.Duration
}

// Median returns the median latency of the requests that were served, or 0 if none was.
func (t *Tally) Median() time.Duration {
	if len(t.latencies) == 0 {
		return 0
	}
	slices.Sort(t.latencies)
	return t.latencies[len(t.latencies)/2]
}

// send counts one request, whose latency runs from when it was due.
func (c *Client) send(t *Tally, path string, due time.Time) {
	status, err := c.get(path, due.Add(Deadline))
	latency := time.Since(due)
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case err == nil && status == http.StatusOK:
		t.Served++
		t.latencies = append(t.latencies, latency)
	case status == http.StatusTooManyRequests || status == http.StatusServiceUnavailable:
		t.Refused++
	default:
		t.Failed++
	}
}

// Capacity returns the requests a second that are served to so many callers, each of
// which waits for its last answer.
func (c *Client) Capacity(path string, callers int, length time.Duration) float64 {
	var t Tally
	var wg sync.WaitGroup
	start := time.Now()
	for range callers {
		wg.Go(func() {
			for time.Since(start) < length {
				c.send(&t, path, time.Now())
			}
		})
	}
	wg.Wait()
	return float64(t.Served) / time.Since(start).Seconds()
}

// Load sends Poisson arrivals at a positive rate a second, for the length or until ctx
// ends. It returns when every request has been answered or has reached its deadline.
func (c *Client) Load(ctx context.Context, path string, rate float64, length time.Duration) *Tally {
	t := new(Tally)
	var wg sync.WaitGroup
	start := time.Now()
	for at := time.Duration(0); at < length && ctx.Err() == nil; {
		due := start.Add(at)
		time.Sleep(time.Until(due))
		wg.Go(func() { c.send(t, path, due) })
		at += time.Duration(rand.ExpFloat64() / rate * float64(time.Second))
	}
	wg.Wait()
	return t
}
