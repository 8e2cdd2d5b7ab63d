package counters

import (
	"context"
	"sync/atomic"

	"github.com/sluice/sluice/core/internal/backlog"
	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/strategy"
)

// This file keeps the local copy in step with the shared store's answers, so that it
// always holds at least what this process has admitted.

// A stripe has running totals of cost for some keys. What they grow by during a
// call bounds what its answer may lack.
type stripe struct {
	answers  atomic.Int64 // not a cost, but their number
	answered atomic.Int64 // spent in the shared store, and followed
	stoodIn  atomic.Int64 // spent in the local copy alone
	out      atomic.Int64 // asked for, and not yet answered; this one also falls
}

// A mark is what was known of an operation's key when it was sent.
type mark struct{ answers, answered, stoodIn, unknown int64 }

func (sh *shared) stripe(op *store.Op) *stripe { return &sh.stripes[backlog.Stripe(op)] }

// asked returns the cost that op may charge.
func asked(op *store.Op) int64 {
	if op.Verb == strategy.Spend || op.Verb == strategy.Charge || op.Verb == strategy.Draw {
		return op.Cost
	}
	return 0
}

// spent returns the cost that op has charged.
func spent(op *store.Op, d *strategy.Decision) int64 {
	if d.Spent {
		return op.Cost
	}
	return 0
}

// standIn counts the local copy's answer to the item. A new ban counts as the whole capacity,
// so that any answer that is still out gets checked against the local copy.
func (s *stripe) standIn(it *Item) {
	if d := &it.Result; d.Ban > 0 && (it.Verb.Amends() || d.Receipt != 0) {
		s.stoodIn.Add(it.Counter.Limit.Capacity)
	}
	s.stoodIn.Add(spent(&it.Op, &it.Result))
}

// mark prepares for sending the loaded operations. A slot is released in the local copy
// first, or the request that gets it next could find it still held there.
func (sh *shared) mark(b *Batch) {
	b.marks = b.marks[:0]
	sh.backlog.RLock()
	defer sh.backlog.RUnlock()
	for i := range b.ops {
		op, stripe := &b.ops[i], sh.stripe(&b.ops[i])
		b.marks = append(b.marks, mark{stripe.answers.Load(), stripe.answered.Load(), stripe.stoodIn.Load(), sh.backlog.Unknown(op)})
		stripe.out.Add(asked(op))
		if isSlot(op) && op.Verb.Returns() {
			sh.applyOne(*op)
		}
	}
}

// follow takes in the answers to the loaded operations, and overrules those that the
// store has allowed only because it has missed some of this process's charges.
func (sh *shared) follow(b *Batch) {
	clears := false
	sh.backlog.RLock()
	for i, it := range b.chosen {
		op, d, then := &b.ops[i], b.results[i], &b.marks[i]
		stripe := sh.stripe(op)
		if d.Verdict == strategy.Unknown {
			stripe.out.Add(-asked(op))
			continue
		}
		sh.ahead.Store(d.Now - sh.localCopy.Now())
		stored := func() *strategy.State {
			if sh.network != nil && sh.network.Seen(op, &b.stored) {
				return &b.stored
			}
			return nil
		}
		sh.localCopy.Follow(op, &d, stored, func() strategy.Lag {
			cost := spent(op, &d)
			return strategy.Lag{
				Unknown:   then.unknown + grown(then.stoodIn, stripe.stoodIn.Load()),
				Overtaken: grown(then.answered, stripe.answered.Add(cost)-cost),
				Out:       grown(0, stripe.out.Add(-asked(op))),
				Latest:    stripe.answers.Add(1) == then.answers+1,
			}
		})
		if !it.Shadow {
			it.overruled, b.results[i] = d.Verdict != b.results[i].Verdict, d
		}
		clears = clears || isClear(op) && sh.backlog.Has(op)
	}
	sh.backlog.RUnlock()

	if clears {
		sh.backlog.Lock()
		defer sh.backlog.Unlock()
		for i := range b.ops {
			if isClear(&b.ops[i]) && b.results[i].Verdict != strategy.Unknown {
				sh.backlog.Clear(&b.ops[i])
			}
		}
	}
}

// grown returns how much a total has grown, even if it has wrapped round.
func grown(from, to int64) int64 { return int64(min(uint64(to-from), strategy.MaxCount)) }

func isClear(op *store.Op) bool { return op.Verb == strategy.Reset || op.Verb == strategy.Unban }

func (sh *shared) applyOne(op store.Op) strategy.Decision {
	var results [1]strategy.Decision
	_ = sh.localCopy.Apply(context.Background(), []store.Op{op}, results[:]) // memory never fails
	return results[0]
}
