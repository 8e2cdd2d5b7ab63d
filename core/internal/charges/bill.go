package charges

import (
	"net/http"
	"slices"
	"sync"

	"github.com/sluice/sluice/core/internal/counters"
	"github.com/sluice/sluice/core/internal/finish"
	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/strategy"
)

// A Bill is the open charges of one request in one gate. It is filled before the
// work starts, and from then on is safe for concurrent use.
type Bill struct {
	counters       *counters.Set
	charges        []charge
	room           [1]charge // for the usual number
	alreadyCharged []*charge // of outer bills

	mu     sync.Mutex // guards status and the charges' state; held during no call out
	status int        // that the handler has set, or 0
}

// A charge is one rule's cost.
type charge struct {
	bill      *Bill
	account   *Account
	spend     counters.Item
	listening *listening // or nil
	counted   bool       // a store has it
	reserved  Reservation

	cost                      int64
	settled, refunded, closed bool
	noRefund, noReset         bool // whatever the outcome
}

// NewBill returns a bill with no charges.
func NewBill(set *counters.Set) *Bill {
	b := &Bill{counters: set}
	b.charges = b.room[:0]
	return b
}

// Add adds what the item has spent. wholeKey says that nothing stands in for a
// part of its key, without which a reset could clear other clients' usage.
func (b *Bill) Add(account *Account, it *counters.Item, wholeKey bool, reserved Reservation) {
	counted := it.Result.Verdict == strategy.Allowed && !it.Uncounted && it.Counter.Limit.Kind != strategy.Unlimited
	b.charges = slices.Grow(b.charges, 1)[:len(b.charges)+1]
	c := &b.charges[len(b.charges)-1]
	c.bill, c.account, c.spend, c.counted, c.cost, c.noReset = b, account, *it, counted, it.Cost, !wholeKey
	c.reserved = reserved
}

// named returns the charge under the named rule, of which there is at most one, or nil.
func (b *Bill) named(name string) *charge {
	for i := range b.charges {
		if b.charges[i].account.Name == name {
			return &b.charges[i]
		}
	}
	return nil
}

// HasStatus reports whether the handler has set a status of its own.
func (b *Bill) HasStatus() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.status != 0
}

// AddAlreadyCharged notes that the request was not charged under a rule because of its
// charge in one of the outer bills. That charge then stays if this gate sees an
// outcome that keeps it, or a batch could hide a failed login in its own success.
func (b *Bill) AddAlreadyCharged(outer *Bills, name string, key store.Digest) {
	if c := outer.find(name, func(c *charge) bool { return c.spend.Key == key }); c != nil {
		b.alreadyCharged = append(b.alreadyCharged, c)
	}
}

// Finish implements [finish.Task]. It refunds, resets and bans by the outcome.
func (b *Bill) Finish(outcome finish.Outcome) {
	b.mu.Lock()
	if outcome.Status != 0 && b.status != 0 {
		outcome.Status = b.status
	}
	b.mu.Unlock()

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
		switch {
		case !c.counted:
		case reset:
			items = append(items, c.account.Resets(&c.spend)...)
		case cost == 0:
		case refund:
			items = append(items, c.refund(cost))
		case c.account.Kept != nil:
			it := c.spend.On(c.account.Kept, strategy.Op{Verb: strategy.Charge, Cost: cost})
			items, kept = append(items, it), append(kept, keptCharge{c.account, it})
		}
		if refund || reset {
			cost = 0
		}
		items = c.prepareClosing(items, cost, outcome.Status)
	}
	_ = b.counters.Complete(items...) // there is nobody to tell, and the log has the outage
	for i := range b.charges {
		b.charges[i].release()
	}
	b.strike(kept)
	b.tell()
}

// earns returns what the outcome gives back. A panic is a 500 that resets nothing.
func (a *Account) earns(outcome finish.Outcome) (refund, reset bool) {
	switch {
	case outcome.End == finish.Panicked:
		return a.Refund != nil && a.Refund(http.StatusInternalServerError), false
	case outcome.Status == 0:
		return false, false
	}
	return a.Refund != nil && a.Refund(outcome.Status), a.ResetOn != nil && a.ResetOn(outcome.Status)
}

// keepUnless rules out whichever of a refund and a reset is false.
func (c *charge) keepUnless(refund, reset bool) {
	c.bill.mu.Lock()
	defer c.bill.mu.Unlock()
	c.noRefund, c.noReset = c.noRefund || !refund, c.noReset || !reset
}

// close returns the charge's final cost, and which of a refund and a reset it may have.
func (c *charge) close(refund, reset bool) (cost int64, _, _ bool) {
	c.bill.mu.Lock()
	defer c.bill.mu.Unlock()
	refund, reset = refund && !c.noRefund && !c.settled, reset && !c.noReset
	c.refunded, c.closed = refund || reset, true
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
