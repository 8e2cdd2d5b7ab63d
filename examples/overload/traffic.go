package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"time"

	"github.com/sluice/sluice/core"
)

const perSecond = 500

// A second is what became of the requests that ended in one.
type second struct {
	served, freeShed, paidShed int
	took                       time.Duration // by those that were served, together
}

// watch sends the handler steady traffic, a fifth of it paid, and prints a line each
// second until ctx ends.
func watch(ctx context.Context, handler http.Handler, limiter *core.Limiter, out io.Writer) {
	var mu sync.Mutex
	var this second
	send := func(plan string) {
		w, r, start := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/search", nil), time.Now()
		r.Header.Set("X-Plan", plan)
		r.RemoteAddr = "127.0.0.1:1" // like curl, which would otherwise get a fair share of its own
		handler.ServeHTTP(w, r)
		mu.Lock()
		defer mu.Unlock()
		switch {
		case w.Code == http.StatusOK:
			this.served++
			this.took += time.Since(start)
		case plan == "paid":
			this.paidShed++
		default:
			this.freeShed++
		}
	}

	var requests sync.WaitGroup
	defer requests.Wait()
	for n, start := 1, time.Now(); ctx.Err() == nil; n++ {
		time.Sleep(time.Until(start.Add(time.Duration(n) * time.Second / perSecond)))
		plan := "free"
		if n%5 == 0 {
			plan = "paid"
		}
		requests.Go(func() { send(plan) })
		if n%perSecond != 0 {
			continue
		}
		mu.Lock()
		last := this
		this = second{}
		mu.Unlock()
		found := limiter.Stats().Rules[0].Adaptive
		fmt.Fprintf(out, "served %3d in %4d ms   shed %3d free, %3d paid   limit %3d   baseline %4d ms\n",
			last.served, last.took.Milliseconds()/int64(max(last.served, 1)), last.freeShed, last.paidShed, found.Limit, found.Baseline.Milliseconds())
	}
}
