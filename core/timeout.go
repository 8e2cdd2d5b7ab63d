package core

import (
	"net/http"
	"runtime/debug"
	"sync"

	"github.com/sluice/sluice/core/internal/diag"
	"github.com/sluice/sluice/core/internal/finish"
	"github.com/sluice/sluice/core/internal/respond"
)

// A timeout is a [work.Timeout]. It has the refusal and the decision to report if the deadline passes.
type timeout struct {
	limiter  *Limiter
	refused  RefusedError
	decision Decision
	request  Request
	key      [16]byte // This is room for the usual key.
	reported sync.Once

	// Unless findRoute is nil, the request's route is found only if it times out.
	findRoute    func(method, path string) string
	method, path string
}

func newTimeout(from *caller, out *outcome) *timeout {
	t := &timeout{limiter: from.limiter, decision: timeoutDecision(from, out)}
	req := &from.request
	t.findRoute = req.routeByPath()
	if t.findRoute != nil {
		t.method, t.path = req.HTTP.Method, req.HTTP.URL.Path
	} else {
		req.lookUpRoute() // The router's state will be the handler's, or recycled, by the deadline.
	}
	t.request = req.detached()
	t.refused.refuse(out.timed.rule, ReasonTimeout, 0)
	t.decision.Request = &t.request
	t.decision.key = append(t.key[:0], t.decision.key...)
	return t
}

func (t *timeout) Err() error { return &t.refused }

func (t *timeout) Finish(outcome finish.Outcome) {
	if outcome.End == finish.TimedOut {
		t.report()
	}
}

func (t *timeout) report() {
	t.reported.Do(func() {
		if t.findRoute != nil {
			t.request.setRoute(t.findRoute(t.method, t.path), true)
		}
		publish(t.limiter, t.refused.rule, &t.decision, true)
	})
}

// Answer runs on a timer's goroutine, where a panic in the user's code would end the process.
func (t *timeout) Answer(w http.ResponseWriter, r *http.Request) {
	refused := &RefusedError{Pass: t.refused.Pass, onRefuse: onRefuseOf(t.limiter, t.refused.rule)}
	defer func() {
		if cause := recover(); cause != nil {
			if _, ok := refused.rule.state.panics.Take(diag.Period, 1); ok {
				t.limiter.Logger().Error("sluice: panic while answering a timeout", "rule", refused.Rule, "panic", cause, "stack", string(debug.Stack()))
			}
			w.WriteHeader(refused.Status)
		}
	}()
	t.report()
	respond.SetRefusalHeaders(w.Header(), 0, new(respond.RefusalValues))
	refused.ServeHTTP(w, r)
}
