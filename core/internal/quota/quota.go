// Package quota makes a limit ready for requests. A quota is one limit of one rule, with all that a
// request needs of the limit and the rule worked out ahead. A claim is what one request asks of one
// quota.
package quota

import (
	"cmp"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/core/internal/charges"
	"github.com/sluice/sluice/core/internal/counters"
	"github.com/sluice/sluice/core/internal/limits"
	"github.com/sluice/sluice/core/internal/quantity"
	"github.com/sluice/sluice/core/internal/respond"
	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/strategy"
)

// maxWaitersPerKey keeps one client from filling the limiter's capacity for waiters, where the
// client's limit sets no queue.
const maxWaitersPerKey = 1000

// Options are what the limits of one rule have in common.
type Options struct {
	// Account has the rule's name and what changes a charge, and no counters.
	Account           charges.Account
	WarnAt            []float64 // The shares are in rising order.
	Wait, Ban, BanMax time.Duration
	// Lease is how long a shared store keeps what a dead replica has left in flight, or 0.
	Lease time.Duration
	// Mode says where the quotas are counted. In shadow they only count: they do not delay, queue,
	// pace or set headers.
	Mode counters.Mode
	// Ranked says that requests have priorities or tenants.
	Ranked bool
	Rule   *RuleState
	// KindOf returns a quota's kind, or nil. KindOf itself may be nil.
	KindOf func(*Quota) Kind
}

// A RuleState is what the quotas of a rule's name share, across gates and updates.
type RuleState struct {
	ID             uint64 // This is random.
	Slots, Waiting atomic.Int64
	Reservations   charges.Reservations
}

// A Quota does not change once it is made.
type Quota struct {
	Needs Needs
	Op    strategy.Op // Op is what a request asks at the gate, before its cost is known.
	Mode  counters.Mode
	unit  limits.Unit
	live  bool // The rule is not in shadow.

	Account charges.Account
	Policy  respond.Policy
	Terms   limits.Terms
	Kind    Kind // Kind is nil for a plain rate.
	View    View
	Rule    *RuleState

	Room    int   // Room is how many of one key's requests may wait.
	Queue   Queue // Queue is set if the quota is taken in a queue.
	inQueue bool
	kindOf  func(*Quota) Kind
}

// A Queue says how requests wait for the slots of one limit.
type Queue struct {
	// Lane is the limit's number of slots, if it has one. A key has a queue for each lane.
	Lane int64
	// Room is how many requests may wait in a queue. If Room is 0, no request waits.
	Room int
	// Ranked makes a full queue refuse the request that it would serve last, and not the newcomer.
	// Drop makes it refuse the request of that rank that has waited longest.
	Ranked, Drop bool
	// LongestWait is 0 if there is no bound.
	LongestWait time.Duration
	// NewestFirst puts a request ahead of earlier requests of the same rank.
	NewestFirst bool
}

// Displaces reports whether a newcomer to a full queue may take another request's place.
func (q *Queue) Displaces() bool { return q.Ranked || q.Drop }

// Limits reports whether q can hold a request up at the gate.
func (q *Quota) Limits() bool { return q.live && (q.IsRate() || q.IsSlot()) }

// IsRate reports whether q allows a certain cost in a span of time.
func (q *Quota) IsRate() bool { return q.unit == limits.Requests }

// IsSlot reports whether q counts work in flight.
func (q *Quota) IsSlot() bool { return q.unit == limits.Slots }

// IsAdaptive reports whether q counts slots whose number a controller finds.
func (q *Quota) IsAdaptive() bool { return q.Terms.Strategy == limits.Adaptive }

// IsUnlimited reports whether q counts nothing.
func (q *Quota) IsUnlimited() bool { return q.unit == limits.Nothing }

// IsOpen reports whether a charge may change after it is made.
func (q *Quota) IsOpen() bool { return q.Account.Open() }

// IsReported reports whether OnCharge is called for a charge.
func (q *Quota) IsReported() bool { return q.Account.Reported && (q.IsRate() || q.IsUnlimited()) }

// IsShown reports whether q belongs in the response's headers.
func (q *Quota) IsShown() bool { return q.live && q.IsRate() }

// Delays reports whether a request may have to wait for a reserved time.
func (q *Quota) Delays() bool { return q.live && q.IsRate() && q.Op.Span > 0 }

// InQueue reports whether a request takes q's quota only as it goes ahead. Such a request waits in a
// queue, and not for a reserved time.
func (q *Quota) InQueue() bool { return q.inQueue }

// Waits reports whether a request may wait for q, in a queue or for a reserved time.
func (q *Quota) Waits() bool { return q.Room > 0 && q.unit != limits.Bytes }

// longestWait returns the longest that a request waits for q.
func (q *Quota) longestWait() time.Duration {
	switch {
	case !q.Waits():
		return 0
	case q.inQueue:
		return cmp.Or(q.Queue.LongestWait, quantity.MaxSpan)
	}
	return time.Duration(q.Op.Span) * time.Microsecond
}

// Paces reports whether q slows a body.
func (q *Quota) Paces() bool { return q.live && q.unit == limits.Bytes }

// newQuota makes valid terms ready. The account's family is left to the caller.
func (o *Options) newQuota(t limits.Terms) *Quota {
	q := &Quota{Terms: t, Op: firstOp(t, o.Wait), Account: o.Account, unit: t.Strategy.Counts, live: !o.Mode.Shadow, Mode: o.Mode, Rule: o.Rule, kindOf: o.KindOf}
	q.Mode.Local = q.Mode.Local || q.IsAdaptive()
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
	q.inQueue = q.IsSlot()
	if q.inQueue {
		q.Queue = Queue{Lane: p.N, Room: q.Room, Ranked: o.Ranked || q.IsAdaptive(), Drop: t.Has(limits.DropOldest), LongestWait: o.Wait}
	}
	if q.IsShown() {
		window := t.Window
		if t.Period == limits.Month {
			window = 0 // Months differ in length.
		}
		q.Policy = respond.NewPolicy(name, t.Count, p.Capacity, window)
	}
	q.classify()
	return q
}

// classify sets q's kind and its needs from its other fields.
func (q *Quota) classify() {
	if q.kindOf != nil {
		q.Kind = q.kindOf(q)
	}
	q.Needs = q.needs()
}

func firstOp(t limits.Terms, wait time.Duration) strategy.Op {
	switch s := t.Strategy; {
	case s.Counts == limits.Slots:
		return strategy.Op{Cost: 1}
	case s.Counts == limits.Nothing:
		return strategy.Op{}
	case s.Counts == limits.Bytes: // Bytes are paid for as they pass, so only a ban can refuse.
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
		return int(min(t.QueueSize()+1, most)) // The store enforces the queue's size.
	case t.Strategy == limits.Adaptive:
		return most // The waits are short, and the limiter has a cap.
	case t.Has(limits.Queue):
		return int(min(t.Queue, most))
	case wait > 0:
		return maxWaitersPerKey
	}
	return 0
}
