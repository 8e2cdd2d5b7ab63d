package core

import (
	"context"
	"errors"
	"net/http"
	"sync/atomic"
)

// A Gate holds rules and gives one verdict on all of them. Use [Gate.Do] around
// a function, [Gate.Enter] where the work does not fit in one, and an adapter's
// FromGate in a router. It is safe for concurrent use.
type Gate struct {
	limiter *Limiter
	set     atomic.Pointer[ruleSet]
}

// Gate returns a gate with the rules, or an error that joins a [*RuleError] for
// each mistake. A gate lasts as long as its limiter: make it once, at start-up.
func (l *Limiter) Gate(rules ...Rule) (*Gate, error) {
	if l == nil {
		return nil, errors.New("sluice: the limiter is nil; make one with core.New, and check its error")
	}
	g := &Gate{limiter: l}
	if err := g.Update(Policy{Rules: rules}); err != nil {
		return nil, err
	}
	return g, nil
}

// Limiter returns the limiter that made the gate.
func (g *Gate) Limiter() *Limiter { return g.limiter }

// Rules returns the gate's rules.
func (g *Gate) Rules() []Rule {
	var rules []Rule
	for _, r := range g.set.Load().rules {
		rules = append(rules, r.clone())
	}
	return rules
}

// Enter decides on r, after waiting if a rule says so. The caller must call
// [Pass.Done] when the work is over. The error is ctx's, if it ends first; then
// nothing is spent.
func (g *Gate) Enter(ctx context.Context, r *Request) (pass Pass, err error) {
	a := g.begin()
	if r != nil {
		a.req = *r
	}
	err = a.enter(ctx)
	pass = a.pass
	a.end()
	return pass, err
}

// Do runs f if r is allowed, and returns its error. Otherwise it returns a
// [*RefusedError], or ctx's error.
//
// f runs on the caller's goroutine, with a context that works with [Settle] and
// [Outcome]. To Refund and ResetOn, no error is 200 and an error is 500. At a
// rule's Timeout the context ends, and when f returns, Do returns the refusal.
func (g *Gate) Do(ctx context.Context, r *Request, f func(context.Context) error) error {
	pass, err := g.Enter(ctx, r)
	if err != nil {
		return err
	}
	if !pass.Allowed {
		return pass.Err()
	}
	t := pass.ticket
	if t == nil {
		return f(ctx)
	}
	inner, cancel := pass.Context(ctx)
	defer cancel()
	status := statusPanicked
	defer func() { pass.Done(status) }()
	switch err = f(inner); {
	case t.overdue():
		status, err = statusUnknown, t.timeout
	case ctx.Err() != nil:
		status = statusUnknown
	case err != nil:
		status = http.StatusInternalServerError
	default:
		status = http.StatusOK
	}
	return err
}
