package core

import (
	"context"
	"net/http"

	"github.com/sluice/sluice/core/internal/nested"
	"github.com/sluice/sluice/core/internal/respond"
	"github.com/sluice/sluice/core/internal/work"
)

// An Adapter is a framework's side of [Gate.Serve].
type Adapter interface {
	Source

	// Base returns the writer that timeouts, pacing and slots should wrap: w,
	// which was given to Serve, or one beneath it.
	Base(w http.ResponseWriter) http.ResponseWriter

	// Next runs the rest of the framework's chain, with w and r in place of
	// those given to Serve. Unless done is nil, the adapter calls it with the
	// status that the client gets, which may be after Next has returned. If no rule
	// applies, r is the very request given to Serve and done is nil, so the adapter
	// need only run the chain.
	Next(w http.ResponseWriter, r *http.Request, done func(status int))
}

// Serve is [Gate.Enter] and [Pass.Done] for an HTTP request, with the headers,
// the timeout and the pacing. It is all that an adapter needs.
//
// It returns nil if the handler has answered. Otherwise the adapter must stop
// its chain and call the refusal's ServeHTTP.
func (g *Gate) Serve(w http.ResponseWriter, r *http.Request, adapter Adapter) *RefusedError {
	scope, allowed, refused := g.enterHTTP(w, r, adapter)
	switch {
	case refused != nil:
		return refused
	case scope == nil: // no rule applies
		adapter.Next(w, r, nil)
		return nil
	}
	defer scope.Close(r)
	if allowed == nil {
		adapter.Next(w, &scope.Request, nil)
	} else if timedOut := allowed.Serve(r.Context(), w, &scope.Request, adapter); timedOut != nil {
		return &RefusedError{Pass: timedOut.(*timeout).refused.Pass, answered: true}
	}
	return nil
}

// enterHTTP decides on r and sets the headers. It returns either the refusal, or
// the scope in which to run the handler and its work, if there is anything to finish.
func (g *Gate) enterHTTP(w http.ResponseWriter, r *http.Request, source Source) (*nested.Scope, *work.Work, *RefusedError) {
	a := g.begin(r.Context())
	defer a.end()
	a.req.HTTP, a.req.Source, a.outer, a.writer = r, source, nested.Of(r), w
	a.decide()

	// Each answer's own memory is one allocation, with the headers' values in it.
	if !a.pass.Allowed {
		answer := new(struct {
			RefusedError
			respond.Values
			retryAfter [1]string
		})
		answer.RefusedError = g.limiter.refused(&a.pass)
		a.setHeaders(w.Header(), &answer.Values)
		respond.SetRefusalHeaders(w.Header(), a.pass.RetryAfter, &answer.retryAfter)
		if r.ProtoMajor == 1 && a.abandonsBody(r) {
			w.Header().Set("Connection", "close") // or net/http would wait for the rest before it answers
		}
		return nil, nil, &answer.RefusedError
	}
	if len(a.items)+len(a.excused) == 0 && a.pass.work == nil {
		return nil, nil, nil
	}
	answer := new(struct {
		nested.Scope
		respond.Values
	})
	a.setHeaders(w.Header(), &answer.Values)
	// The work's context ends with the request's. Outer middleware may still use it.
	ctx, _ := a.pass.Context(a.ctx)
	a.openScope(ctx, &answer.Scope, r)
	return &answer.Scope, a.pass.work, nil
}

// setHeaders tells the client about its quotas.
func (a *admission) setHeaders(h http.Header, room *respond.Values) {
	a.shown = a.shown[:0]
	for i := range a.items {
		if it := &a.items[i]; it.quota.IsShown() && !it.Uncounted {
			refuses := it == a.decider && !a.pass.Allowed
			a.shown = append(a.shown, respond.Quota{Item: &it.Item, Policy: &it.quota.Policy, Family: it.rule.headers, Refuses: refuses})
		}
	}
	style := a.limiter.config.Headers
	if style == HeadersNone || len(a.shown) == 0 {
		return
	}
	headers := respond.Headers{
		X: style != HeadersIETF, IETF: style != HeadersX, Quotas: a.shown,
		Waited: a.waited, RetryAfter: a.pass.RetryAfter, Inner: a.outer != nil,
	}
	headers.Set(h, room)
}

// openScope gives inner gates an excuse for each rule that the request has passed.
func (a *admission) openScope(ctx context.Context, scope *nested.Scope, r *http.Request) {
	scope.Open(ctx, r, a.outer, len(a.items)+len(a.excused))
	for i := range a.items {
		scope.Add(a.items[i].excuseID(), nil)
	}
	for i := range a.excused {
		scope.Add(a.excused[i].excuseID(), a.excused[i].lent())
	}
}

// lent returns the item's excuse if that is only lent: a slot can serve one inner
// request after another, while a charge pays for one.
func (it *item) lent() *nested.Excuse {
	if it.quota.IsSlot() {
		return it.excuse
	}
	return nil
}

// refused returns a refusal that can write itself.
func (l *Limiter) refused(pass *Pass) RefusedError {
	if pass.rule != nil && pass.rule.OnRefuse != nil {
		return RefusedError{Pass: *pass, onRefuse: pass.rule.OnRefuse}
	}
	return RefusedError{Pass: *pass, onRefuse: l.config.OnRefuse}
}
