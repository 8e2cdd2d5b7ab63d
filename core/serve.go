package core

import (
	"context"
	"net/http"

	"github.com/sluice/sluice/core/internal/body"
	"github.com/sluice/sluice/core/internal/nested"
	"github.com/sluice/sluice/core/internal/respond"
	"github.com/sluice/sluice/core/internal/work"
)

// An Adapter is a framework's side of [Gate.Serve]. It is only for those who write an adapter.
type Adapter interface {
	Source

	// Base returns the writer that timeouts, pacing and slots should wrap: w, which was given to
	// Serve, or a writer beneath w.
	Base(w http.ResponseWriter) http.ResponseWriter

	// Next runs the rest of the framework's chain, with w and r in place of
	// those given to Serve. Unless done is nil, the adapter calls it with the
	// status that the client gets, which may be after Next has returned. If r is the
	// very request given to Serve, then w is the very writer and done is nil, so the
	// adapter need only run the chain.
	Next(w http.ResponseWriter, r *http.Request, done func(status int))
}

// Mount is only for an adapter, which calls it each time that it makes a middleware of the gate. A
// gate with exactly one mount spares most requests the copy that carries the gate's context.
func (g *Gate) Mount() { g.mounts.Add(1) }

// Serve is only for an adapter, and is all that an adapter needs. It is [Gate.Enter] and [Pass.Done]
// for an HTTP request, with the headers, the timeout and the pacing.
//
// It returns nil if the handler has answered. Otherwise the adapter must stop
// its chain and call the refusal's ServeHTTP.
func (g *Gate) Serve(w http.ResponseWriter, r *http.Request, adapter Adapter) *RefusedError {
	var marked nested.Marked
	scope, allowed, refused := g.enterHTTP(w, r, adapter, &marked)
	switch {
	case refused != nil:
		return refused
	case scope == nil:
		defer marked.Remove()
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

// enterHTTP decides on r and sets the headers. It returns either the refusal, or the scope in which to
// run the handler and the request's work. The scope is nil if marks on the response are enough.
func (g *Gate) enterHTTP(w http.ResponseWriter, r *http.Request, source Source, marked *nested.Marked) (*nested.Scope, *work.Work, *RefusedError) {
	s, h := newScratch(r.Context(), g), w.Header()
	defer s.release()
	s.request.HTTP = r
	s.request.Source = source
	s.origin.writer = w
	s.origin.outer.Scope = nested.Of(r)
	s.origin.outer.Response = g.limiter.marks.Of(h, r)
	out := s.decide()

	if !out.verdict.Allows() {
		answer := new(struct { // The refusal and its headers' values are one allocation.
			RefusedError
			respond.Values
			respond.RefusalValues
		})
		out.fillPass(&answer.Pass)
		answer.onRefuse = onRefuseOf(g.limiter, answer.rule)
		setHeaders(h, g.limiter.config.Headers, out, &answer.Values)
		respond.SetRefusalHeaders(h, answer.RetryAfter, &answer.RefusalValues)
		if r.ProtoMajor == 1 && s.body.begun && body.IsPending(r) {
			h.Set("Connection", "close") // Otherwise net/http would wait for the rest before it answers.
		}
		return nil, nil, &answer.RefusedError
	}
	setHeaders(h, g.limiter.config.Headers, out, nil)
	if out.work == nil && out.alreadyCharged == nil && g.mark(&s.origin.outer.Response, out.checks, marked) {
		return nil, nil, nil
	}
	// The work's context ends with the request's. Outer middleware may still use it.
	ctx, _ := out.work.Context(s.ctx)
	scope := new(nested.Scope)
	openScope(ctx, scope, r, s.origin.outer.Scope, out)
	return scope, out.work, nil
}

// mark marks the checks as already charged on the response, and reports whether it succeeded. It does
// not try if set-up shows that a rule is also mounted elsewhere, perhaps behind another writer.
func (g *Gate) mark(response *nested.Response, checks []check, marked *nested.Marked) bool {
	for i := range checks {
		if c := &checks[i]; g.mounts.Load() != 1 || c.rule.state.gates.Load() != 1 || !response.Add(marked, c.chargeID()) {
			marked.Remove()
			return false
		}
	}
	return true
}

// setHeaders tells the client about its quotas. room is memory for the values, or nil.
func setHeaders(h http.Header, style HeaderStyle, out *outcome, room *respond.Values) {
	if style == HeadersNone {
		return
	}
	shown := make([]respond.Quota, 0, 4)
	for i := range out.checks {
		if claim := &out.batch.Claims[i]; claim.Quota.IsShown() && !claim.Uncounted {
			refuses := claim == out.verdict.Claim
			shown = append(shown, respond.Quota{Item: &claim.Item, Policy: &claim.Quota.Policy, Family: out.checks[i].rule.headers, Refuses: refuses})
		}
	}
	if len(shown) == 0 || out.verdict.Err != nil {
		return
	}
	var headers respond.Headers // A literal would be built aside and copied, which stalls the processor.
	headers.X, headers.IETF = style != HeadersIETF, style != HeadersX
	headers.Quotas = shown
	headers.Waited, headers.RetryAfter = out.waited, out.verdict.RetryAfter
	headers.Set(h, room)
}

// openScope tells inner gates which rules are already charged. A slot is only lent: it can serve one
// inner request after another, while a charge pays for a single request.
func openScope(ctx context.Context, scope *nested.Scope, r *http.Request, outer *nested.Scope, out *outcome) {
	ids := make([]uint64, 0, 8)
	var lent []nested.PriorCharge
	for i := range out.checks {
		ids = append(ids, out.checks[i].chargeID())
	}
	for i := range out.alreadyCharged {
		c := &out.alreadyCharged[i]
		ids = append(ids, c.chargeID())
		if c.quota.IsSlot() {
			lent = append(lent, c.prior)
		}
	}
	scope.Open(ctx, r, outer, ids, lent)
}

// onRefuseOf returns the function that writes the refusals of r, which may be nil.
func onRefuseOf(l *Limiter, r *rule) func(http.ResponseWriter, *http.Request, Pass) {
	if r != nil && r.OnRefuse != nil {
		return r.OnRefuse
	}
	return l.config.OnRefuse
}
