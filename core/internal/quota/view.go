package quota

import (
	"github.com/sluice/sluice/core/internal/limits"
	"github.com/sluice/sluice/core/strategy"
)

// A View is the side from which a request meets its quotas.
type View uint8

// These are the views.
const (
	Inbound View = iota
	// Outbound is for a call that this service makes, which waits even if its rule has no Wait.
	Outbound
)

// Of returns q as it applies to a request of the view. others says that more limits may hold the
// request up. A reserved time could then pass before a call leaves, so the call waits in a queue
// instead.
func (v View) Of(q *Quota, others bool) *Quota {
	if v == Inbound || !q.IsRate() && !q.IsSlot() {
		return q
	}
	c := *q
	c.View = v
	if c.live && c.Room == 0 && !c.Terms.Has(limits.Queue) {
		c.Room = maxWaitersPerKey
		c.Queue.Room = maxWaitersPerKey
		if c.IsRate() {
			c.Op.Span = strategy.MaxSpan
		}
	}
	if c.live && c.IsRate() && others {
		c.Queue = Queue{Room: c.Room, LongestWait: c.longestWait()}
		c.inQueue = true
		c.Op.Span = 0
	}
	c.classify()
	return &c
}
