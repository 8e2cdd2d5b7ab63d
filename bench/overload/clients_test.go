package overload

import (
	"math"
	"testing"
)

// arrive sends the arrival's first request.
//
// A client that loops skips the arrivals that come while it waits for an answer. Since
// the arrivals are Poisson, that is a closed loop with exponential pauses, and yet every
// run of the service draws on the same arrivals.
func (w *world) arrive(a *arrival) {
	switch {
	case w.loopers == 0:
		w.send(a, 0)
	case !w.awaited(w.latest[a.looper]):
		w.latest[a.looper] = w.send(a, 0)
	}
}

// awaited reports whether a client still waits for r, which may be nil.
func (w *world) awaited(r *request) bool {
	return r != nil && !r.ended && !r.refused && w.now < r.sent+w.deadline
}

// send makes one attempt. Each retry goes to the next replica.
func (w *world) send(a *arrival, attempt int) *request {
	r := &request{arrival: a, sent: w.now, attempt: attempt}
	r.limiter = w.limiters[(a.replica+attempt)%len(w.limiters)]
	w.requests = append(w.requests, r)
	r.limiter.enter(r)
	return r
}

// refuse turns the request away.
func (w *world) refuse(r *request) {
	r.refused = true
	if !r.left {
		w.retry(r)
	}
}

// giveUp cancels a request that has had no answer by its deadline.
func (w *world) giveUp(r *request) {
	if r.ended || r.refused {
		return
	}
	r.left = true
	r.limiter.leave(r)
	if r.admitted && w.follows {
		w.finish(r)
	}
	w.retry(r)
}

// retry sends a failed request again after a backoff, if its client has a retry left.
func (w *world) retry(r *request) {
	if r.attempt < w.retries {
		w.after(math.Ldexp(w.backoff*r.jitter, r.attempt), func() { w.send(r.arrival, r.attempt+1) })
	}
}

func TestClientsRetry(t *testing.T) {
	for name, slots := range map[string]float64{"refused": 0, "timed out": noLimit} {
		s := pool(10, 0.1, steady(1, 10), steady(0, 10))
		s.phases[0].workers = 0
		s.phases[1].workers = 0
		s.leaves = true
		s.retries = 2
		s.backoff = 0.1
		traffic := newTraffic(s)
		requests := traffic.run(0, 1, fixedLimit(slots, 0.05))
		if want := 3 * len(traffic.arrivals); len(requests) != want || want == 0 {
			t.Errorf("%s: the clients sent %d requests, want %d", name, len(requests), want)
		}
	}
}

func TestClientsLoop(t *testing.T) {
	s := pool(10, 0.1, steady(5, 60))
	s.loopers = 40
	traffic := newTraffic(s)
	requests := traffic.run(0, 0, fixedLimit(noLimit, 0))
	free := make([]float64, s.loopers)
	for _, r := range requests {
		if r.sent < free[r.looper]-1e-9 {
			t.Fatalf("client %d sent a request at %f, before its answer at %f", r.looper, r.sent, free[r.looper])
		}
		free[r.looper] = r.sent + r.latency
	}
	// An open loop would collapse at this load.
	if got := traffic.measure(requests, 30).goodput; got < 95 {
		t.Errorf("the goodput is %.1f%%, want 95%%", got)
	}
}
