package shed

import (
	"context"
	"net/http"
	"time"

	"github.com/sluice/sluice/core/internal/adaptive"
	"github.com/sluice/sluice/core/internal/counters"
	"github.com/sluice/sluice/core/internal/finish"
	"github.com/sluice/sluice/core/internal/slots"
)

// Terms say how one request is measured.
type Terms struct {
	// Caller is the context of whoever waits for the answer.
	Caller context.Context
	// MaxLatency is the limit's bound on latency, or 0.
	MaxLatency time.Duration
	// Queued says that [Route.Queue] has counted the request.
	Queued   bool
	Priority int
	// Outbound says that another service answers it, and may reject it as one too many.
	Outbound bool
}

// A Slot is the adaptive slot of one request. It is safe for concurrent use.
type Slot struct {
	route *Route
	lease *slots.Lease
	terms Terms

	// The shedder's lock guards these.
	state               *adaptive.Job // which a sample may keep for longer than the rest
	pauses              int
	released, streaming bool
}

// Start returns the slot that the item has taken, which is all that lease holds. It is finished with the list.
func (r *Route) Start(it *counters.Item, lease *slots.Lease, terms Terms, list *finish.List) *Slot {
	q := &Slot{route: r, lease: lease, terms: terms, state: new(adaptive.Job)}
	list.AtEnd((*atEnd)(q))
	list.AtStatus((*atStatus)(q))
	l := r.shedder
	l.lock()
	defer l.mu.Unlock()
	if l.origin.IsZero() {
		l.origin = time.Now()
		l.epoch = max(float64(it.Result.Now)/1e6, 1)
		l.now = l.epoch
	}
	l.held++
	l.controller.MaxLatency = terms.MaxLatency.Seconds()
	if !terms.Queued {
		l.controller.Arrive(&r.state)
	}
	l.controller.Start(q.state, &r.state, l.now)
	return q
}

// Pause implements [onwait.Stopwatch]. Until Resume, the request's slot is beyond the limit.
func (q *Slot) Pause() {
	l := q.route.shedder
	l.lock()
	defer l.mu.Unlock()
	q.pauses++
	l.controller.Pause(q.state, l.now)
}

// Resume implements [onwait.Stopwatch].
func (q *Slot) Resume() {
	l := q.route.shedder
	l.lock()
	defer l.mu.Unlock()
	q.pauses--
	if q.pauses == 0 {
		l.controller.Resume(q.state, l.now)
	}
}

// Stream ends the request, as the rest of the response may take any time.
func (q *Slot) Stream(status int) { q.release(finish.Outcome{Status: status}, true) }

// release ends the request and gives its slot up, unless that has been done.
func (q *Slot) release(outcome finish.Outcome, streaming bool) {
	l := q.route.shedder
	l.lock()
	if q.released {
		l.mu.Unlock()
		return
	}
	q.released, q.streaming = true, streaming
	l.held--
	ended := q.classify(outcome)
	if ended == adaptive.Left && q.terms.Queued {
		q.route.missed(q.terms.Priority) // Its slot came too late.
	}
	l.controller.End(q.state, l.now, ended)
	q.route.unlock()
	q.lease.Finish(outcome)
}

func (q *Slot) classify(outcome finish.Outcome) adaptive.Outcome {
	switch status := outcome.Status; {
	case outcome.End == finish.Left || outcome.End == finish.TimedOut:
		return adaptive.Left
	case (status == 0 || status >= http.StatusInternalServerError) && q.terms.Caller.Err() != nil:
		return adaptive.Left
	case q.terms.Outbound && (status == http.StatusTooManyRequests || status == http.StatusServiceUnavailable):
		return adaptive.Rejected
	case outcome.End == finish.Panicked || status >= http.StatusBadRequest:
		return adaptive.Failed
	}
	return adaptive.Answered
}

// A slot is two tasks. It is free as soon as the work ends, but a framework may give the status later.
type (
	atEnd    Slot
	atStatus Slot
)

func (t *atEnd) Finish(outcome finish.Outcome) { (*Slot)(t).release(outcome, false) }

func (t *atStatus) Finish(outcome finish.Outcome) {
	q := (*Slot)(t)
	if q.classify(outcome) != adaptive.Failed {
		return
	}
	l := q.route.shedder
	l.mu.Lock()
	defer l.mu.Unlock()
	if q.released && !q.streaming {
		q.state.Classify(adaptive.Failed)
	}
}
