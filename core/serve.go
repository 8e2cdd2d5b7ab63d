package core

import (
	"net/http"

	"github.com/sluice/sluice/core/internal/intercept"
	"github.com/sluice/sluice/core/internal/pace"
)

// An Adapter is a framework's side of [Gate.Serve].
type Adapter interface {
	Source

	// Base returns the writer that timeouts, pacing and slots should wrap: w,
	// which was given to Serve, or one beneath it.
	Base(w http.ResponseWriter) http.ResponseWriter

	// Next runs the rest of the framework's chain, with w and r in place of
	// those given to Serve. Unless done is nil, the adapter calls it with the
	// status that the client gets, which may be after Next has returned. When r is
	// the very request given to Serve, nothing has changed and done is nil, so the
	// adapter need only run the chain.
	Next(w http.ResponseWriter, r *http.Request, done func(status int))
}

// Serve is [Gate.Enter] and [Pass.Done] for an HTTP request, with the headers,
// the timeout and the pacing. It is all that an adapter needs.
//
// It returns nil if the handler has answered. Otherwise the adapter must stop
// its chain and call the refusal's ServeHTTP.
func (g *Gate) Serve(w http.ResponseWriter, r *http.Request, adapter Adapter) *RefusedError {
	h := w.Header()
	if rule := g.set.Load().shortcut; rule != nil {
		if note := g.limiter.tryShortcut(rule, r, h); note.Valid() {
			defer note.Erase()
			adapter.Next(w, r, nil)
			return nil
		}
	}
	return g.serve(w, r, h, adapter)
}

// serve is Serve for any request.
func (g *Gate) serve(w http.ResponseWriter, r *http.Request, h http.Header, adapter Adapter) *RefusedError {
	a := g.begin()
	a.req.HTTP, a.req.Source = r, adapter
	a.marks = recallMarks(a.marks, r, h)
	_ = a.enter(r.Context()) // the pass says so too
	note := a.setHeaders(h)
	if !a.pass.Allowed {
		refused := g.limiter.refused(a.pass)
		setRefusalHeaders(h, &a.pass)
		a.end()
		return refused
	}

	t := a.pass.ticket
	switch {
	case len(a.claims) == 0 && t == nil:
		a.end()
		adapter.Next(w, r, nil)
	case note.Valid() && a.fitsNote():
		note.Write(&a.values, a.allMarks())
		defer note.Erase()
		a.end()
		adapter.Next(w, r, nil)
	default:
		v := newVisit(r, a.allMarks())
		defer v.copyBack(r)
		a.end()
		if t != nil {
			return t.serve(w, &v.request, adapter)
		}
		adapter.Next(w, &v.request, nil)
	}
	return nil
}

// refused returns a refusal that can write itself.
func (l *Limiter) refused(pass Pass) *RefusedError {
	e := &RefusedError{Pass: pass, onRefuse: l.config.OnRefuse}
	if pass.rule != nil && pass.rule.OnRefuse != nil {
		e.onRefuse = pass.rule.OnRefuse
	}
	return e
}

// serve runs the handler under the ticket. It changes r, which is the visit's copy.
func (t *ticket) serve(w http.ResponseWriter, r *http.Request, adapter Adapter) (timedOut *RefusedError) {
	client := r.Context()
	// The context ends with the request's. Outer middleware may still use it.
	ctx, _ := Pass{ticket: t}.Context(client)
	*r = *r.WithContext(ctx)

	returned := false
	defer func() {
		if t.release(); !returned {
			t.conclude(statusPanicked)
		} else if client.Err() != nil {
			t.conclude(statusUnknown)
		}
	}()
	var done func(int)
	if len(t.charges) > 0 {
		done = func(status int) {
			if !returned && (client.Err() != nil || t.overdue()) { // later, the deferred call has checked
				status = statusUnknown
			}
			t.conclude(status)
		}
	}
	if len(t.slots.ops) > 0 || t.timeout != nil || t.down != nil || t.up != nil {
		w = adapter.Base(w)
	}
	if len(t.slots.ops) > 0 {
		w = intercept.OnHijack(w, t.retain)
	}
	if t.timeout != nil {
		refused, request := t.limiter.refused(t.timeout.Pass), r.WithContext(client)
		guard := intercept.NewGuard(w, request, t.deadline, func(w http.ResponseWriter) { t.answerLate(w, request, refused) })
		w = guard.Writer
		defer func() {
			if guard.Stop() {
				timedOut = &RefusedError{Pass: refused.Pass, answered: true}
			}
		}()
	}
	if t.down != nil || t.up != nil {
		w = pace.Stream(w, r, t.down, t.up)
	}
	adapter.Next(w, r, done)
	returned = true
	return nil
}

// answerLate writes a timeout. It runs on a timer's goroutine, where a panic in
// the user's code would end the process.
func (t *ticket) answerLate(w http.ResponseWriter, r *http.Request, refused *RefusedError) {
	defer func() {
		if cause := recover(); cause != nil {
			t.limiter.log.panicked(t.timeout.rule, cause)
			w.WriteHeader(refused.Status)
		}
	}()
	t.overdue()
	setRefusalHeaders(w.Header(), &refused.Pass)
	refused.ServeHTTP(w, r)
}
