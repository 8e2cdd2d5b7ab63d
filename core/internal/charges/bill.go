package charges

import (
	"net/http"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/sluice/sluice/core/internal/counters"
	"github.com/sluice/sluice/core/internal/finish"
	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/strategy"
)

// A Bill holds the open charges of one request in one gate. It is filled before the work starts, and
// from then on is safe for concurrent use.
type Bill struct {
	counters *counters.Set
	charges  []charge
	// room saves an allocation in the usual case of one charge.
	room [1]charge
	// alreadyCharged has the charges of outer bills that also pay for this gate.
	alreadyCharged []*charge

	// mu guards the charges' state. It is never held during a call to other code.
	mu sync.Mutex
	// status is the status that the handler has set, or 0.
	status atomic.Int64
}

// A charge is one rule's cost.
type charge struct {
	bill      *Bill
	account   *Account
	spend     counters.Item
	listening *listening // It is nil unless the charge has a listener.
	counted   bool       // It is set if a store has counted the charge.
	reserved  Reservation

	cost                      int64
	used                      int64 // It is the key's usage with cost.
	settled, refunded, closed bool
	noRefund, noReset         bool // These rule out a refund or a reset, whatever the outcome.
}

// NewBill returns a bill with no charges.
func NewBill(set *counters.Set) *Bill {
	b := &Bill{counters: set}
	b.charges = b.room[:0]
	return b
}

// Add adds what the item has spent. wholeKey says that the request had every part of the key. If the
// IP stands in for a part, a reset could clear other clients' usage.
func (b *Bill) Add(account *Account, it *counters.Item, wholeKey bool, reserved Reservation) {
	counted := it.Result.Verdict == strategy.Allowed && !it.Uncounted && it.Counter.Limit.Kind != strategy.Unlimited
	b.charges = slices.Grow(b.charges, 1)[:len(b.charges)+1]
	c := &b.charges[len(b.charges)-1]
	c.bill = b
	c.account = account
	c.spend = *it
	c.counted = counted
	c.cost = it.Cost
	c.used = it.Result.Used
	c.noReset = !wholeKey
	c.reserved = reserved
}

// named returns the charge under the named rule, or nil. A bill has at most one charge for a rule.
func (b *Bill) named(name string) *charge {
	for i := range b.charges {
		if b.charges[i].account.Name == name {
			return &b.charges[i]
		}
	}
	return nil
}

// HasStatus reports whether the handler has set a status of its own.
func (b *Bill) HasStatus() bool { return b.Status() != 0 }

// AddAlreadyCharged notes that the request was not charged under a rule, because one of the outer
// bills has the charge. The outer charge stays if this gate sees an outcome that earns no refund.
// Otherwise a batch handler could hide a failed login in its own success.
func (b *Bill) AddAlreadyCharged(outer *Bills, name string, key store.Digest) {
	if c := outer.find(name, func(c *charge) bool { return c.spend.Key == key }); c != nil {
		b.alreadyCharged = append(b.alreadyCharged, c)
	}
}

// Finish implements [finish.Task]. It refunds, resets and bans by the outcome.
func (b *Bill) Finish(outcome finish.Outcome) {
	if status := b.Status(); outcome.Status != 0 && status != 0 {
		outcome.Status = status
	}
	for _, c := range b.alreadyCharged {
		if outcome.Status != 0 {
			c.keepUnless(c.account.earns(outcome))
		}
	}
	items := make([]*counters.Item, 0, 4)
	var kept []keptCharge
	for i := range b.charges {
		c := &b.charges[i]
		if !c.counted && c.listening == nil {
			continue
		}
		cost, refund, reset := c.close(c.account.earns(outcome))
		var refunded *counters.Item
		switch {
		case !c.counted:
		case reset:
			items = append(items, c.account.Resets(&c.spend)...)
		case cost == 0:
		case refund:
			refunded = c.refund(cost)
			items = append(items, refunded)
		case c.account.Kept != nil:
			it := c.spend.On(c.account.Kept, strategy.Op{Verb: strategy.Charge, Cost: cost})
			items = append(items, it)
			kept = append(kept, keptCharge{c.account, it})
		}
		if refund || reset {
			cost = 0
		}
		items = c.prepareClosing(items, cost, outcome.Status, refunded)
	}
	_ = b.counters.Complete(items...) // No caller could act on an error, and the outage is logged.
	for i := range b.charges {
		b.charges[i].release()
	}
	b.strike(kept)
	b.tell()
}

// earns reports whether the outcome earns a refund and a reset. A panic counts as a 500 that resets
// nothing.
func (a *Account) earns(outcome finish.Outcome) (refund, reset bool) {
	switch {
	case outcome.End == finish.Panicked:
		return a.Refund != nil && a.Refund(http.StatusInternalServerError), false
	case outcome.Status == 0:
		return false, false
	}
	return a.Refund != nil && a.Refund(outcome.Status), a.ResetOn != nil && a.ResetOn(outcome.Status)
}

// keepUnless rules out a refund if refund is false, and a reset if reset is false.
func (c *charge) keepUnless(refund, reset bool) {
	c.bill.mu.Lock()
	defer c.bill.mu.Unlock()
	c.noRefund = c.noRefund || !refund
	c.noReset = c.noReset || !reset
}

// close returns the charge's final cost, and whether the refund and the reset may go ahead.
func (c *charge) close(refund, reset bool) (cost int64, _, _ bool) {
	c.bill.mu.Lock()
	defer c.bill.mu.Unlock()
	refund = refund && !c.noRefund && !c.settled
	reset = reset && !c.noReset
	c.refunded = refund || reset
	c.closed = true
	if c.counted && reset {
		c.used = 0
	} else if c.counted && refund {
		c.used = max(c.used-c.cost, 0)
	}
	return c.cost, refund, reset
}

// release stops counting the charge among the reservations, once the store has its final cost.
func (c *charge) release() {
	if c.account.Settle {
		c.bill.mu.Lock()
		defer c.bill.mu.Unlock()
		c.reserved.Release()
	}
}

func (c *charge) refund(cost int64) *counters.Item {
	return c.spend.Then(strategy.Op{Verb: strategy.Refund, Cost: cost, Receipt: c.spend.Result.Receipt})
}

// usedAsOf takes in the answer to a correction of the charge, which may be nil, and returns the key's
// usage. If the answer does not tell, the usage is that at the gate, corrected by the charge's own change.
func (c *charge) usedAsOf(correction *counters.Item) int64 {
	c.bill.mu.Lock()
	defer c.bill.mu.Unlock()
	if correction != nil {
		c.used = c.spend.UsedAsOf(correction, c.used)
	}
	return c.used
}
