package charges

import (
	"context"
	"errors"
	"fmt"

	"github.com/sluice/sluice/core/internal/counters"
	"github.com/sluice/sluice/core/strategy"
)

// Bills lists the bills of the gates that a request is inside, innermost first.
// The nil list is empty.
type Bills struct {
	context.Context
	bill  *Bill
	outer *Bills
}

type billsKey struct{}

// Value implements [context.Context].
func (bs *Bills) Value(key any) any {
	if key == (billsKey{}) {
		return bs
	}
	return bs.Context.Value(key)
}

// ContextKey is the key under which a framework's own context may give the request's.
const ContextKey = "github.com/sluice/sluice"

// FromContext returns the bills of ctx's request.
func FromContext(ctx context.Context) *Bills {
	bs, ok := ctx.Value(billsKey{}).(*Bills)
	if ok {
		return bs
	}
	if inner, ok := ctx.Value(ContextKey).(context.Context); ok {
		bs, _ = inner.Value(billsKey{}).(*Bills)
	}
	return bs
}

// Context returns a child of parent that has b, inside any bills that parent has.
func (b *Bill) Context(parent context.Context) context.Context {
	return &Bills{parent, b, FromContext(parent)}
}

func (bs *Bills) find(name string, is func(*charge) bool) *charge {
	for ; bs != nil; bs = bs.outer {
		if c := bs.bill.named(name); c != nil && is(c) {
			return c
		}
	}
	return nil
}

// SetStatus makes status decide refunds and resets, in place of the status that the client gets.
func (bs *Bills) SetStatus(status int) {
	for ; bs != nil; bs = bs.outer {
		bs.bill.status.Store(int64(max(status, 0)))
	}
}

// Settle corrects the reservation under the named rule to actual.
func (bs *Bills) Settle(name string, actual int64) error {
	if actual < 0 {
		return fmt.Errorf("rule %q cannot be settled at %d; a cost is 0 or more", name, actual)
	}
	c := bs.find(name, func(c *charge) bool { return c.account.Settle })
	if c == nil {
		return fmt.Errorf("the request holds no reservation under rule %q; the rule must apply to it and have Settle set", name)
	}
	actual = min(actual, strategy.MaxCount)
	reserved, err := c.settle(actual)
	if err != nil {
		return fmt.Errorf("the reservation under rule %q %w", name, err)
	}
	defer c.release()
	if !c.counted || actual == reserved {
		return nil
	}
	correction := c.refund(reserved - actual)
	if actual > reserved {
		correction = c.spend.Then(strategy.Op{Verb: strategy.Charge, Cost: actual - reserved})
	}
	failure := c.bill.counters.Complete(correction)
	c.usedAsOf(correction)
	if failure != nil && correction.OnFailure != counters.FailLocal {
		return fmt.Errorf("settling rule %q: %w", name, failure)
	}
	return nil
}

// settle sets the cost and returns the cost that was reserved. It fails if the cost is final already.
func (c *charge) settle(actual int64) (reserved int64, _ error) {
	c.bill.mu.Lock()
	defer c.bill.mu.Unlock()
	switch {
	case c.settled || c.refunded:
		return 0, errors.New("has been settled or refunded already")
	case c.closed && c.account.Reported && c.listening != nil:
		return 0, errors.New("has gone to OnCharge as it was; settle it before the work ends")
	}
	reserved = c.cost
	c.cost = actual
	c.settled = true
	if c.counted {
		c.used = max(c.used+actual-reserved, 0)
	}
	return reserved, nil
}
