package core

import (
	"context"
	"errors"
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
	sender
}

type sender = admit.Sender

// Gate returns a gate with the rules, or an error that joins a [*RuleError] for each validation error.
// A gate lasts as long as its limiter: make it once, at start-up.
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
