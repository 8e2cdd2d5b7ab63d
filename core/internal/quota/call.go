package quota

import (
	"github.com/sluice/sluice/core/internal/limits"
	"github.com/sluice/sluice/core/internal/slots"
	"github.com/sluice/sluice/core/strategy"
)

// Limits reports whether q can hold a request up at the gate.
func (q *Quota) Limits() bool { return q.live && (q.IsRate() || q.IsSlot()) }

// ForCall returns q for an outgoing call, which waits without being told to. If other limits
// may hold the call up too, a turn could pass before it leaves, so it waits in a line instead.
func (q *Quota) ForCall(others bool) *Quota {
	if !q.Limits() {
		return q
	}
	c := *q
	if c.Room == 0 && !c.Terms.Has(limits.Queue) {
		c.Room, c.Queue.Room = maxWaitersPerKey, maxWaitersPerKey
		if c.IsRate() {
			c.Op.Span = strategy.MaxSpan
		}
	}
	if c.IsRate() && others {
		c.Queue = slots.Queue{Room: c.Room, Patience: c.Patience()}
		c.inLine, c.Op.Span = true, 0
	}
	return &c
}
