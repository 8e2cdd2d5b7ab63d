package charges

import (
	"time"

	"github.com/sluice/sluice/core/internal/counters"
	"github.com/sluice/sluice/core/strategy"
)

// A Listener is told once how a charge has ended. It must not panic.
type Listener interface{ Closed(Closing) }

// A Closing is a charge after its refund or its settlement.
type Closing struct {
	// Spend is the item as the store answered it at the gate.
	Spend *counters.Item
	// At is the time that was charged, which for a reservation is when it was due.
	At   time.Time
	Cost int64
	// Used is the key's usage with that cost.
	Used int64
	// Status is the status that has decided the refund, or 0.
	Status int
	// Reading is the key's usage afterwards. Its Main is nil unless the cost was pending.
	Reading Reading
}

// A listening pairs a listener with the closing that it will be told of.
type listening struct {
	Listener
	pending *pendingCost   // It is nil unless the cost is pending.
	refund  *counters.Item // It is nil unless the outcome has refunded the charge.
	closing Closing
}

// Listen makes l the listener of the charge that was added last. pending is that charge's item from
// [Thresholds.Pending], or nil.
func (b *Bill) Listen(l Listener, pending *counters.Item) {
	c := &b.charges[len(b.charges)-1]
	at := time.UnixMicro(c.spend.Result.Now)
	if c.spend.Uncounted {
		at = time.Now()
	} else if c.spend.Result.Spent {
		at = at.Add(c.spend.Wait())
	}
	c.listening = &listening{Listener: l, closing: Closing{At: at}}
	if pending != nil {
		c.listening.pending = holdPending(b.counters, pending, c.spend.UntilFull())
	}
}

// HasListeners reports whether any charge has a listener.
func (b *Bill) HasListeners() bool {
	for i := range b.charges {
		if b.charges[i].listening != nil {
			return true
		}
	}
	return false
}

// Keep closes the bill of a request whose work never started, and which keeps its charges.
func (b *Bill) Keep() {
	var items []*counters.Item
	for i := range b.charges {
		c := &b.charges[i]
		items = c.prepareClosing(items, c.cost, 0, nil)
		c.release()
	}
	_ = b.counters.Complete(items...) // A failure shows in the readings.
	b.tell()
}

// prepareClosing notes the final cost, and the refund if there is one. If the cost was pending, it adds
// to items the operations that remove the cost from the pending counter and then read the usage.
func (c *charge) prepareClosing(items []*counters.Item, cost int64, status int, refund *counters.Item) []*counters.Item {
	l := c.listening
	if l == nil {
		return items
	}
	if c.spend.Result.Verdict != strategy.Allowed && !c.spend.Uncounted {
		cost = 0 // A shadow rule would have refused the request.
	}
	l.refund = refund
	l.closing.Spend = &c.spend
	l.closing.Cost = cost
	l.closing.Status = status
	if l.pending == nil {
		return items
	}
	pending := l.pending.stop()
	if pending.Result.Spent {
		items = append(items, pending.Refund())
	}
	look := func(it *counters.Item) *counters.Item {
		check := it.Look()
		check.Shadow = true
		return check
	}
	r := Reading{Main: look(&c.spend), Pending: look(pending), Added: cost}
	l.closing.Reading = r
	return append(items, r.Main, r.Pending)
}

func (b *Bill) tell() {
	for i := range b.charges {
		if l := b.charges[i].listening; l != nil {
			l.closing.Used = b.charges[i].usedAsOf(l.refund)
			l.Closed(l.closing)
		}
	}
}
