package core

import (
	"context"
	"fmt"

	"github.com/sluice/sluice/core/strategy"
)

type ticketKey struct{}

// A ticketList holds the tickets of the gates that a request is inside,
// innermost first.
type ticketList struct {
	*ticket
	outer *ticketList
}

// ContextKey is for an adapter whose framework has a context.Context of its
// own that does not lead to the request's, as Gin has. If that one returns the
// request's context under this key, handlers can pass either to [Settle] and [Outcome].
const ContextKey = "github.com/sluice/sluice"

func ticketsOf(ctx context.Context) *ticketList {
	list, _ := ctx.Value(ticketKey{}).(*ticketList)
	if inner, ok := ctx.Value(ContextKey).(context.Context); ok && list == nil {
		list, _ = inner.Value(ticketKey{}).(*ticketList)
	}
	return list
}

// Outcome sets the status that Refund and ResetOn get for the request of ctx,
// in place of the one on the wire: for a login page that answers 200 to a wrong
// password, say.
func Outcome(ctx context.Context, status int) {
	for t := ticketsOf(ctx); t != nil; t = t.outer {
		t.mu.Lock()
		t.outcome = max(status, 0)
		t.mu.Unlock()
	}
}

// Settle corrects what the request of ctx has reserved under the named rule to
// what it really used. What is left goes back to the window that was charged.
// What is over is charged now, even into debt. Settle works after ctx has been
// cancelled, and wins over the rule's Refund.
//
// It returns an error if actual is negative, if the request holds no such
// reservation or has settled it, or if the store fails and the rule does not
// have [FailLocal].
func Settle(ctx context.Context, rule string, actual int64) error {
	if actual < 0 {
		return fmt.Errorf("sluice: rule %q cannot be settled at %d; a cost is 0 or more", rule, actual)
	}
	for t := ticketsOf(ctx); t != nil; t = t.outer {
		for i := range t.charges {
			if c := &t.charges[i]; c.rule.Name == rule && c.rule.Settle {
				return t.settle(c, min(actual, maxCount))
			}
		}
	}
	return fmt.Errorf("sluice: the request holds no reservation under rule %q; the rule must apply to it and have Settle set", rule)
}

func (t *ticket) settle(c *charge, actual int64) error {
	t.mu.Lock()
	reserved, closed := c.cost, c.settled || c.refunded
	if !closed {
		c.cost, c.settled = actual, true
	}
	t.mu.Unlock()
	if closed {
		return fmt.Errorf("sluice: the reservation under rule %q has been settled or refunded already", c.rule.Name)
	}
	if !c.counted || actual == reserved {
		return nil
	}
	op := strategy.Op{Verb: strategy.Refund, Cost: reserved - actual, Receipt: c.receipt}
	if actual > reserved {
		op = strategy.Op{Verb: strategy.Charge, Cost: actual - reserved}
	}
	var b batch
	b.addOp(&c.claim, c.quota.counter, c.key, op)
	if t.limiter.finish(&b); b.failure != nil && c.rule.OnStoreError != FailLocal {
		return fmt.Errorf("sluice: settling rule %q: %w", c.rule.Name, b.failure)
	}
	return nil
}
