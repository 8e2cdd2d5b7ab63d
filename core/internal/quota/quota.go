// Package quota makes a limit ready for requests. A quota is one limit of one
// rule, with all that the steps of the pipeline need of the two worked out ahead.
package quota

import (
	"cmp"
	"time"

	"github.com/sluice/sluice/core/internal/charges"
	"github.com/sluice/sluice/core/internal/limits"
	"github.com/sluice/sluice/core/internal/quantity"
	"github.com/sluice/sluice/core/internal/respond"
	"github.com/sluice/sluice/core/internal/slots"
	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/strategy"
)

// maxWaitersPerKey keeps one client from taking all the places for waiters, where
// its limit sets no queue.
const maxWaitersPerKey = 1000

// Options are what the limits of one rule have in common.
type Options struct {
	// Account has the rule's name and what changes a charge, and no counters.
	Account           charges.Account
	WarnAt            []float64 // in rising order
	Wait, Ban, BanMax time.Duration
	// Lease is how long a shared store keeps what a dead replica has left in flight, or 0.
	Lease time.Duration
	// Shadow makes quotas that only count: they delay, queue, pace and show nothing.
	Shadow bool
	// Ranked says that requests have priorities or tenants.
	Ranked bool
}

// A Quota does not change once it is made.
type Quota struct {
	Terms   limits.Terms
	Op      strategy.Op // what a request asks at the gate, before its cost is known
	Account charges.Account
	Policy  respond.Policy
	Room    int         // how many of one key's requests may wait
	Queue   slots.Queue // if it counts slots

	unit   limits.Unit
	live   bool // not in shadow
	inLine bool
}

// IsRate reports whether q allows so much in a span of time.
func (q *Quota) IsRate() bool { return q.unit == limits.Requests }

// IsSlot reports whether q counts work in flight.
func (q *Quota) IsSlot() bool { return q.unit == limits.Slots }

// IsAdaptive reports whether q counts slots whose number a controller finds.
func (q *Quota) IsAdaptive() bool { return q.Terms.Strategy == limits.Adaptive }

// IsUnlimited reports whether q counts nothing.
func (q *Quota) IsUnlimited() bool { return q.unit == limits.Nothing }

// IsOpen reports whether a charge may change after it is made.
func (q *Quota) IsOpen() bool { return q.Account.Open() }

// IsShown reports whether q belongs in the response's headers.
func (q *Quota) IsShown() bool { return q.live && q.IsRate() }

// Delays reports whether a request may have to wait for its turn.
func (q *Quota) Delays() bool { return q.live && q.IsRate() && q.Op.Span > 0 }

// InLine reports whether a request takes what it needs of q only as it goes ahead, and
// so waits for it in a line, and not for a reserved turn.
func (q *Quota) InLine() bool { return q.inLine }

// Waits reports whether a request may wait for q, in either way.
func (q *Quota) Waits() bool { return q.Room > 0 && q.unit != limits.Bytes }

// Patience returns the longest that a request waits for q.
func (q *Quota) Patience() time.Duration {
	switch {
	case !q.Waits():
		return 0
	case q.inLine:
		return cmp.Or(q.Queue.Patience, quantity.MaxSpan)
	}
	return time.Duration(q.Op.Span) * time.Microsecond
}

// Paces reports whether q slows a body.
func (q *Quota) Paces() bool { return q.live && q.unit == limits.Bytes }

// newQuota makes valid terms ready. The account's family is left to the caller.
func (o *Options) newQuota(t limits.Terms) *Quota {
	q := &Quota{Terms: t, Op: firstOp(t, o.Wait), Account: o.Account, unit: t.Strategy.Counts, live: !o.Shadow}
	name, refunds := o.Account.Name, o.Account.Refund != nil

	p := t.Parameters()
	p.Ban, p.BanMax = o.Ban.Microseconds(), cmp.Or(o.BanMax, o.Ban).Microseconds()
	p.BanOnRefusal = o.Ban > 0 && !refunds
	q.Account.Main = store.NewCounter(name, t.Role(), p)
	if o.Ban > 0 && refunds {
		q.Account.Kept = store.NewCounter(name, "kept", p)
	}
	if len(o.WarnAt) > 0 && q.IsRate() {
		q.Account.Thresholds = charges.NewThresholds(name, p, o.WarnAt, o.Lease)
	}
	if q.live {
		q.Room = roomFor(t, o.Wait)
	}
	if q.inLine = q.IsSlot(); q.inLine {
		q.Queue = slots.Queue{Lane: p.N, Room: q.Room, Ranked: o.Ranked || q.IsAdaptive(), Drop: t.Has(limits.DropOldest), Patience: o.Wait}
	}
	if q.IsShown() {
		window := t.Window
		if t.Period == limits.Month {
			window = 0 // it has no one length
		}
		q.Policy = respond.NewPolicy(name, t.Count, p.Capacity, window)
	}
	return q
}

func firstOp(t limits.Terms, wait time.Duration) strategy.Op {
	switch s := t.Strategy; {
	case s.Counts == limits.Slots:
		return strategy.Op{Cost: 1}
	case s.Counts == limits.Nothing:
		return strategy.Op{}
	case s.Counts == limits.Bytes: // they are paid for as they pass, so only a ban can refuse
		return strategy.Op{Span: strategy.MaxSpan}
	case s.Delays && wait == 0:
		return strategy.Op{Cost: 1, Span: strategy.MaxSpan}
	}
	return strategy.Op{Cost: 1, Span: wait.Microseconds()}
}

// Queues reports whether requests wait for the slots of a limit, in a rule with that wait.
func Queues(t limits.Terms, wait time.Duration) bool {
	return t.Strategy != nil && t.Strategy.Counts == limits.Slots && roomFor(t, wait) > 0
}

func roomFor(t limits.Terms, wait time.Duration) int {
	const most = 1 << 30
	switch {
	case t.Strategy.Delays:
		return int(min(t.QueueSize()+1, most)) // the store keeps the count
	case t.Strategy == limits.Adaptive:
		return most // its waits are short, and the limiter has a cap
	case t.Has(limits.Queue):
		return int(min(t.Queue, most))
	case wait > 0:
		return maxWaitersPerKey
	}
	return 0
}
