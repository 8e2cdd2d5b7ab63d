package quota

import (
	"context"
	"time"

	"github.com/sluice/sluice/core/internal/work"
)

// A Kind is what a limit does beyond being counted. A plain rate has none.
type Kind interface {
	// Plan adjusts the claim's operation before it goes to the store.
	Plan(*Claim, *Budget)
}

// A Holder is a [Kind] that takes part in the work of an allowed request.
type Holder interface {
	// Hold gives the work what must be wrapped around it, or finished after it.
	Hold(*Claim, *Budget, *work.Work)
}

// Needs is a set of things that a quota needs done for a request. A request does
// the union of what its own quotas need, and nothing else.
type Needs uint16

// These are the needs.
const (
	NeedsPlan        Needs = 1 << iota // The quota has a Kind.
	NeedsHold                          // The Kind is a Holder.
	NeedsWait                          // A request may wait for the quota, or takes it in a queue.
	NeedsRank                          // The queue goes by priority or tenant.
	NeedsRoute                         // The quota tells routes apart.
	NeedsReservation                   // The cost is a reservation.
	NeedsBill                          // The cost may change, or is reported, when the work ends.
	NeedsWarning                       // The quota has thresholds.
	NeedsReport                        // The rule is in shadow, so its refusals are logged though the request passes.
)

func (q *Quota) needs() (needs Needs) {
	add := func(need Needs, has bool) {
		if has {
			needs |= need
		}
	}
	_, holds := q.Kind.(Holder)
	add(NeedsPlan, q.Kind != nil)
	add(NeedsHold, holds)
	add(NeedsWait, q.Waits() || q.inQueue && q.live)
	add(NeedsRank, q.Queue.Ranked)
	add(NeedsRoute, q.IsAdaptive())
	add(NeedsReservation, q.Account.Settle && q.IsRate())
	add(NeedsBill, q.IsOpen() || q.IsReported())
	add(NeedsWarning, q.Account.Thresholds != nil)
	add(NeedsReport, !q.live)
	return needs
}

// A Budget is the time that one request has.
type Budget struct {
	Context context.Context
	// Deadline is when a rule's Timeout passes, or zero.
	Deadline time.Time
	// Waited is how long the request has waited so far.
	Waited time.Duration
}

// LongestWait returns how much longer the request may wait for q.
func (b *Budget) LongestWait(q *Quota) time.Duration {
	left := q.longestWait() - b.Waited
	if deadline, ok := b.Context.Deadline(); ok {
		left = min(left, time.Until(deadline)-time.Microsecond)
	}
	if !b.Deadline.IsZero() {
		left = min(left, time.Until(b.Deadline)-time.Microsecond)
	}
	return max(left, 0)
}
