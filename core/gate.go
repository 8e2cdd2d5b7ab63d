package core

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/sluice/sluice/core/internal/admit"
	"github.com/sluice/sluice/core/internal/diag"
)

// A Gate holds rules and gives one verdict on all of them. Use [Gate.Do] around a function,
// [Gate.Enter] where the work does not fit in a function, and an adapter's FromGate in a router. A
// Gate is safe for concurrent use.
type Gate struct {
	limiter *Limiter
	policy  atomic.Pointer[compiledPolicy]
	routed  diag.Absence
	mounts  atomic.Int32
	closed  bool // Limiter.updating guards this.
	sender
}

type sender = admit.Sender

// Gate returns a gate with the rules, or an error that joins a [*RuleError] for each validation error.
// A gate holds its rules' names until [Gate.Close], so make it at start-up, and not for each request.
func (l *Limiter) Gate(rules ...Rule) (*Gate, error) {
	if l == nil {
		return nil, errors.New("sluice: the limiter is nil; make one with core.New, and check its error")
	}
	g := &Gate{limiter: l}
	g.sender = admit.NewSender(g.send)
	if err := g.Update(Policy{Rules: append([]Rule{}, rules...)}); err != nil {
		return nil, err
	}
	return g, nil
}

// Close gives up the names of the gate's rules, so that another gate can take them with other limits,
// as when a service rebuilds its router. The counts stay, and carry over as they do in [Gate.Update].
//
// A closed gate still enforces its last rules, so the old router is safe to use until the new one
// replaces it. The limiter no longer lists or manages those rules, and Update returns an error.
// Closing a gate again does nothing.
func (g *Gate) Close() {
	l := g.limiter
	l.updating.Lock()
	defer l.updating.Unlock()
	if g.closed {
		return
	}
	g.closed = true
	_ = register(l.states, new(compiledPolicy), g.policy.Load()) // With no rules, no names can clash.
	l.mu.Lock()
	defer l.mu.Unlock()
	// Readers go through the old slice without the lock.
	l.gates = slices.DeleteFunc(slices.Clone(l.gates), func(other *Gate) bool { return other == g })
}

// Limiter returns the limiter that made the gate.
func (g *Gate) Limiter() *Limiter { return g.limiter }

// Rules returns the gate's rules.
func (g *Gate) Rules() []Rule {
	rules := []Rule{} // Update rejects a nil slice.
	for _, r := range g.policy.Load().all.rules {
		rules = append(rules, r.clone())
	}
	return rules
}

// Enter decides on r, after waiting if a rule says so. The caller must call [Pass.Done] when the work
// is over. If ctx ends first, Enter returns ctx's error and spends nothing.
func (g *Gate) Enter(ctx context.Context, r *Request) (Pass, error) {
	s := newScratch(ctx, g)
	defer s.release()
	if r != nil {
		s.request = *r
	}
	out := s.decide()
	return out.pass(), out.verdict.Err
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
	if pass.work == nil {
		return f(ctx)
	}
	return pass.work.Do(ctx, f)
}
