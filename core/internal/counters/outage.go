package counters

import (
	"errors"
	"slices"

	"github.com/sluice/sluice/core/internal/backlog"
	"github.com/sluice/sluice/core/internal/remote"
	"github.com/sluice/sluice/core/strategy"
)

// failOver answers the items that the shared store has not, as their modes say,
// and puts in the backlog what the store must learn.
func (sh *shared) failOver(b *Batch) {
	asked, sent := slices.Clone(b.chosen), slices.Clone(b.ops)
	for i, it := range asked {
		if !it.isPending() {
			asked[i] = nil
		}
	}
	unanswered, _ := errors.AsType[*remote.Unanswered](b.Failure)
	sh.record(unanswered, len(sent), func(add func(int, *backlog.Miss) *backlog.Entry) {
		for i, it := range asked {
			switch {
			case it == nil:
			case it.Verb == strategy.Draw: // if it has run, its late answer has it refunded
			case it.Verb == strategy.Shorten: // without it the draw lapses late, which admits nothing more
			case it.Verb.Returns() && !it.IsSlot() && deliveryOf(unanswered, i) != remote.NotRun:
				// If it has run, the local copy may have followed an answer that shows it.
			case it.Verb.Returns() && !it.IsSlot() && !it.Counter.Limit.Kind.IsBucket():
				// The local copy's windows do not end at the very times that the store's receipts name.
				sh.localCopy.Forgive(&it.Op, it.Receipt-sh.ahead.Load())
				it.Result.Verdict = strategy.Allowed
			case it.OnFailure == FailLocal || !it.Verb.Asks():
				it.StandIn = true
			default:
				sh.openOrClose(it)
			}
		}
		b.applyPart(sh.localCopy, func(it *Item) bool { return it.StandIn && it.isPending() })
		refused := b.refused()
		for i, it := range asked {
			if it != nil {
				sh.stripe(&it.Op).standIn(it)
				it.entry = add(i, &backlog.Miss{Op: sent[i], Here: it.Result, Uncounted: it.Uncounted && !refused})
			}
		}
	})
}

// openOrClose answers an item that is not counted during an outage. A ban or a pause that
// this process has seen still holds, and a cost that can never fit still does not.
func (sh *shared) openOrClose(it *Item) {
	op := it.Op
	op.Verb = strategy.Check
	switch known := sh.applyOne(op); {
	case known.Ban > 0 || known.Verdict == strategy.Never:
		it.Result = known
	case it.OnFailure == FailOpen:
		it.Result.Verdict, it.Uncounted = strategy.Allowed, true
	default:
		it.Uncounted = true
	}
}

// record runs misses under the backlog's lock. misses must call add for each operation,
// of the failed call's n, that got no answer.
func (sh *shared) record(unanswered *remote.Unanswered, n int, misses func(add func(i int, m *backlog.Miss) *backlog.Entry)) {
	entries := make([]*backlog.Entry, n)
	sh.backlog.Lock()
	misses(func(i int, m *backlog.Miss) *backlog.Entry {
		m.Delivery = deliveryOf(unanswered, i)
		entries[i] = sh.backlog.Add(m)
		return entries[i]
	})
	sh.backlog.Unlock()
	sh.await(unanswered, entries)
	sh.wake()
}

func deliveryOf(failure *remote.Unanswered, i int) remote.Delivery {
	if failure == nil {
		return remote.InDoubt
	}
	return failure.Deliveries[i]
}

// await resolves a failed call's entries as their late answers come.
func (sh *shared) await(failure *remote.Unanswered, entries []*backlog.Entry) {
	if failure == nil || failure.OnLate == nil {
		return
	}
	failure.OnLate(func(i int, d strategy.Decision, delivery remote.Delivery) {
		if entries[i] != nil {
			sh.backlog.Lock()
			sh.backlog.Resolve(entries[i], &d, delivery)
			sh.backlog.Unlock()
			sh.wake()
		}
	})
}

// amend answers the refunds of charges that the local copy has stood in for, and the
// renewals and releases of slots that are still in the backlog. They reach the
// shared store through their entries, which keeps them behind what they amend.
func (sh *shared) amend(b *Batch) {
	amends := false
	for _, it := range b.Items {
		switch {
		case it.IsSlot() && (it.Verb.Returns() || it.Verb == strategy.Charge):
			it.StandIn = it.entry != nil
		case it.IsSlot() && it.entry != nil && it.Verb == strategy.Spend:
			it.Receipt++ // the entry may yet release the slot of the old name
			fallthrough
		case !it.Verb.Returns():
			it.StandIn, it.entry = false, nil
		}
		amends = amends || it.StandIn
	}
	if !amends {
		return
	}
	sh.backlog.Lock()
	for _, it := range b.Items {
		if it.StandIn && it.IsSlot() && !sh.backlog.Holds(it.entry) {
			it.StandIn, it.entry = false, nil
		} else if it.StandIn {
			it.Result = sh.applyOne(it.Op)
			if it.entry != nil {
				sh.backlog.Amend(it.entry, &it.Op.Op, &it.Result)
			}
		}
	}
	sh.backlog.Unlock()
	sh.wake()
}
