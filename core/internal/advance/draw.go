package advance

import (
	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/strategy"
)

// A Draw is quota that the store has charged, and this process may use until it ends.
type Draw struct {
	counter *store.Counter
	left    int64
	ends    int64 // on the ledger's clock
	receipt int64
	// The next is fetched once no more than low is left, or from the time due.
	low, due int64

	// offset is at least how far the store's clock is ahead of the ledger's.
	offset int64
	// uses has what was taken from the draw of a sliding window, on the store's clock.
	uses strategy.State
}

// newDraw returns the draw that op has made with the result d. Its life counts from
// when op was sent, which is no later than the store has it.
func newDraw(op *store.Op, d *strategy.Decision, sent int64) *Draw {
	life := op.Span
	draw := &Draw{
		counter: op.Counter, left: op.Cost, ends: sent + life, receipt: d.Receipt,
		low: op.Cost / 8, due: sent + life - life/8, offset: d.Now - sent,
	}
	if kind := op.Counter.Limit.Kind; kind == strategy.FixedWindow || kind == strategy.Calendar {
		draw.ends = min(draw.ends, d.Receipt-draw.offset)
	}
	return draw
}

// refund returns the operation that gives back cost of d.
func (d *Draw) refund(l *strategy.Limit, cost int64) strategy.Op {
	op := strategy.Op{Verb: strategy.Refund, Cost: cost, Receipt: d.receipt}
	if l.Kind.IsBucket() { // what remains of it drains sooner
		d.receipt -= int64(float64(cost) * float64(l.Window) / float64(l.N))
	}
	return op
}

// close appends the operations that give back what is unused, and date the rest to its use.
func (d *Draw) close(ops []store.Op, key store.Digest) []store.Op {
	limit := &d.counter.Limit
	add := func(op strategy.Op) { ops = append(ops, store.Op{Op: op, Counter: d.counter, Key: key}) }
	for _, use := range d.uses.Log {
		if !limit.Joins(use.End, d.receipt) {
			add(strategy.Op{Verb: strategy.Shorten, Cost: use.Count, Span: d.receipt - use.End, Receipt: d.receipt})
		}
	}
	if d.left > 0 {
		add(d.refund(limit, d.left))
	}
	return ops
}

// A bucket follows what a key's draws have added to a token bucket beyond their uses.
type bucket struct {
	// drains is when the store's level has drained, as of this process's last call. It is 0 if no draw is part of that level.
	drains int64
	// exact is the state that the store would have if each use had been spent there.
	exact strategy.State
}

// check takes in the store's level. If another process has changed that, no part of it
// can be told from the rest, and all of it counts as exact.
func (b *bucket) check(l *strategy.Limit, d *strategy.Decision) {
	if gap := d.Now + d.Reset - b.drains; gap < -1 || gap > 1 {
		b.exact = strategy.State{}
		strategy.Apply(&b.exact, l, &strategy.Op{Verb: strategy.Restore, Cost: d.Used, Span: d.Reset}, d.Now, true, new(strategy.Decision))
	}
}

// shorten returns the operation that gives the store the exact level, once no draw is in use.
func (b *bucket) shorten(l *strategy.Limit) strategy.Op {
	var d strategy.Decision
	strategy.Apply(&b.exact, l, &strategy.Op{Verb: strategy.Check}, b.exact.At, false, &d)
	// What drains in a microsecond is lost in rounding, and may be another process's charge.
	margin := min(2*l.N/l.Window, 1)
	return strategy.Op{Verb: strategy.Shorten, Receipt: b.drains, Span: min(max(b.drains-d.Now-d.Reset-margin, 0), strategy.MaxSpan)}
}
