package backlog

import (
	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/strategy"
)

// A kind is what an entry stands for.
type kind uint8

const (
	charge kind = iota // a key's cost in one window
	slot
	ban
	reset
)

// unsure is an entry's have for a slot that the store may or may not hold.
const unsure = -1

// An Entry is one difference between what the shared store should hold and what
// it is known to hold. Whatever happens here changes want, whatever the store
// answers changes have, and the backlog sends the difference.
type Entry struct {
	kind    kind
	counter *store.Counter
	key     store.Digest
	verb    strategy.Verb // of a ban; or Cancel, if a charge is a turn that was given up

	want, have int64 // a cost, or else 0 or 1
	ends       int64 // when it no longer matters, on the backlog's clock
	receipt    int64 // the store's for what it has, or a slot's name

	out    *strategy.Op // the operation whose answer is awaited, or nil
	listed bool         // in its key's account
	lost   bool         // given up, so that nothing more is sent for it
	// optional is for a request that nothing here has counted. Its charge stays
	// if its call has run, and is otherwise not made.
	optional bool
}

// newEntry returns the entry for op, with nothing wanted or had.
func newEntry(op *store.Op) *Entry {
	e := &Entry{counter: op.Counter, key: op.Key, verb: op.Verb, receipt: op.Receipt}
	switch {
	case op.Verb == strategy.Strike || op.Verb == strategy.Ban || op.Verb == strategy.Pause:
		e.kind = ban
	case op.Verb == strategy.Reset:
		e.kind = reset
	case op.Counter.Limit.Kind == strategy.Concurrency:
		e.kind = slot
	}
	return e
}

// isOpen reports whether anything is still to be sent or heard for the entry.
func (e *Entry) isOpen(now int64) bool {
	return e.out != nil || !e.lost && e.want != e.have && e.ends > now
}

// unknown returns how much the store may be short of because of the entry.
func (e *Entry) unknown() int64 {
	switch {
	case e.kind == reset || e.optional || e.lost:
		return 0
	case e.kind == ban:
		return e.counter.Limit.Capacity
	}
	return max(e.want-max(e.have, 0), 0)
}

// next returns the operation that closes the difference.
func (e *Entry) next(now int64) store.Op {
	op := store.Op{Counter: e.counter, Key: e.key}
	switch {
	case e.kind == ban:
		op.Verb, op.Span = e.verb, e.ends-now
	case e.kind == reset:
		op.Verb = strategy.Reset
	case e.kind == slot && e.want > 0:
		op.Verb, op.Cost, op.Receipt = strategy.Charge, 1, e.receipt
	case e.want > e.have && e.kind == charge:
		op.Verb, op.Cost, op.Span = strategy.Restore, e.want-e.have, min(e.ends-now, strategy.MaxSpan)
	default:
		op.Verb, op.Cost, op.Receipt = strategy.Refund, max(e.have-e.want, 1), e.receipt
		if e.verb == strategy.Cancel {
			op.Verb = strategy.Cancel
		}
	}
	return op
}

// answered takes in the store's answer to op.
func (e *Entry) answered(op *strategy.Op, d *strategy.Decision) {
	switch {
	case e.kind == ban || e.kind == reset:
		e.have = 1
	case e.kind == slot && d.Spent:
		e.have = 1
	case e.kind == slot:
		e.have = 0
	case op.Verb.Returns():
		e.have -= op.Cost
	case d.Spent:
		e.have, e.receipt = e.have+op.Cost, d.Receipt
	case op.Verb != strategy.Spend: // it has lapsed, or the key can hold no more
		e.lost = true
	}
}

// doubted takes in that op may have run, and reports whether the entry must be given
// up for that. A ban or a slot can be sent twice, with the effect of once.
func (e *Entry) doubted() (giveUp bool) {
	if e.kind == slot {
		e.have = unsure
	}
	return e.kind == charge || e.kind == reset
}
