package shed

import (
	"context"
	"net/http"
	"time"

	"github.com/sluice/sluice/core/internal/adaptive"
	"github.com/sluice/sluice/core/internal/finish"
	"github.com/sluice/sluice/core/internal/quota"
	"github.com/sluice/sluice/core/internal/respond"
	"github.com/sluice/sluice/core/internal/slots"
)

// A Slot is the adaptive slot of one request. It is safe for concurrent use.
type Slot struct {
	route    *Route
	lease    *slots.Lease
	caller   context.Context // of whoever waits for the answer
	priority int
	queued   bool
	outbound bool // Another service answers, and may reject the request as one too many.

	// The shedder's lock guards these.
	state               *adaptive.Job // which a sample may keep for longer than the rest
	pauses              int
	released, streaming bool
}

// start returns the slot that the claim has taken, which is all that lease holds. It is finished with the list.
func (r *Route) start(caller context.Context, c *quota.Claim, lease *slots.Lease, list *finish.List) *Slot {
	s := &Slot{route: r, lease: lease, caller: caller, priority: c.Rank.Priority, queued: c.Slot.Queued, outbound: c.Quota.View == quota.Outbound, state: new(adaptive.Job)}
	list.AtEnd((*atEnd)(s))
	list.AtStatus((*atStatus)(s))
	l := r.shedder
	l.lock()
	defer l.mu.Unlock()
	if l.origin.IsZero() {
		l.origin = time.Now()
		l.epoch = max(float64(c.Result.Now)/1e6, 1)
		l.now = l.epoch
	}
	l.held++
	l.controller.MaxLatency = c.Quota.Terms.Latency.Seconds()
	if !s.queued {
		l.controller.Arrive(&r.state)
	}
	l.controller.Start(s.state, &r.state, l.now)
	return s
}

// Pause implements [work.Stopwatch]. Until Resume, the request's slot is beyond the limit.
func (s *Slot) Pause() {
	l := s.route.shedder
	l.lock()
	defer l.mu.Unlock()
	s.pauses++
	l.controller.Pause(s.state, l.now)
}

// Resume implements [work.Stopwatch].
func (s *Slot) Resume() {
	l := s.route.shedder
	l.lock()
	defer l.mu.Unlock()
	s.pauses--
	if s.pauses == 0 {
		l.controller.Resume(s.state, l.now)
	}
}

// Stream ends the request, as the rest of the response may take any time.
func (s *Slot) Stream(status int) { s.release(finish.Outcome{Status: status}, true) }

// release ends the request and gives its slot up, unless that has been done.
func (s *Slot) release(outcome finish.Outcome, streaming bool) {
	l := s.route.shedder
	l.lock()
	if s.released {
		l.mu.Unlock()
		return
	}
	s.released, s.streaming = true, streaming
	l.held--
	ended := s.classify(outcome)
	if ended == adaptive.Left && s.queued {
		s.route.missed(s.priority) // Its slot came too late.
	}
	l.controller.End(s.state, l.now, ended)
	s.route.unlock()
	s.lease.Finish(outcome)
}

func (s *Slot) classify(outcome finish.Outcome) adaptive.Outcome {
	switch status := outcome.Status; {
	case outcome.End == finish.Left || outcome.End == finish.TimedOut:
		return adaptive.Left
	case (status == 0 || status >= http.StatusInternalServerError) && s.caller.Err() != nil:
		return adaptive.Left
	case s.outbound && (status == http.StatusTooManyRequests || respond.IsOverloaded(status)):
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
	s := (*Slot)(t)
	if s.classify(outcome) != adaptive.Failed {
		return
	}
	l := s.route.shedder
	l.mu.Lock()
	defer l.mu.Unlock()
	if s.released && !s.streaming {
		s.state.Classify(adaptive.Failed)
	}
}
