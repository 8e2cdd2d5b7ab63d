package counters

import (
	"time"

	"github.com/sluice/sluice/core/internal/advance"
	"github.com/sluice/sluice/core/internal/backlog"
	"github.com/sluice/sluice/core/internal/remote"
	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/strategy"
)

// A FailureMode is what an operation does while the shared store fails.
type FailureMode uint8

// The failure modes.
const (
	FailLocal FailureMode = iota
	FailOpen
	FailClosed
)

// A Mode says where a counter is kept, and what its answers mean to a batch.
type Mode struct {
	Local     bool // in this process, whatever the store
	OnFailure FailureMode
	Shadow    bool // nothing that becomes of it stops a batch
	// Advance is how far ahead a busy key's quota may be drawn from a shared store, or 0.
	Advance time.Duration
}

// An Item is one operation of a batch. It says how it is to be applied, and
// afterwards what came of it.
type Item struct {
	store.Op
	Mode

	Result strategy.Decision
	// StandIn says that memory has answered for a shared store that failed. It is
	// part of the receipt, as are entry and draw: a refund follows its charge.
	StandIn bool
	// Uncounted says that the failure mode gave the verdict, so Result has no figures.
	Uncounted bool
	overruled bool // the shared store has allowed it, but only for lack of this process's charges

	entry *backlog.Entry // of a charge or a slot that the shared store has missed
	draw  *advance.Draw  // that has paid for it
}

// Then returns an item for a later operation on the same key and counter.
func (it *Item) Then(op strategy.Op) *Item { return it.On(it.Counter, op) }

// Look returns an item that reads the same key, and cannot stop its batch.
func (it *Item) Look() *Item {
	check := it.Then(strategy.Op{Verb: strategy.Check})
	check.Soft = true
	return check
}

// Refund returns the item that gives back all that it has spent.
func (it *Item) Refund() *Item {
	return it.Then(strategy.Op{Verb: strategy.Refund, Cost: it.Cost, Receipt: it.Result.Receipt})
}

// On returns an item for an operation on the same key of another of the rule's counters.
func (it *Item) On(counter *store.Counter, op strategy.Op) *Item {
	return &Item{Op: store.Op{Op: op, Counter: counter, Key: it.Key}, Mode: it.Mode, StandIn: it.StandIn, entry: it.entry, draw: it.draw}
}

// IsSlot reports whether the item's counter holds slots.
func (it *Item) IsSlot() bool { return isSlot(&it.Op) }

func isSlot(op *store.Op) bool { return op.Counter.Limit.Kind == strategy.Concurrency }

// Wait returns the time until the item's turn, or until it would be allowed.
func (it *Item) Wait() time.Duration { return time.Duration(it.Result.Wait) * time.Microsecond }

// UntilFull returns how long until the key has its whole quota, and no ban. For an unused
// calendar it is the rest of the period.
func (it *Item) UntilFull() time.Duration {
	until := it.Result.Ban
	switch limit, now := &it.Counter.Limit, it.Result.Now; {
	case it.IsSlot(): // a slot's Reset is its lease, and nobody knows when it is released
	case limit.Kind == strategy.Calendar && it.Result.Reset == 0 && until == 0:
		until = limit.Boundary(now) - now
	default:
		until = max(until, it.Result.Reset)
	}
	return time.Duration(until) * time.Microsecond
}

// FullAt returns that time on the store's clock, in microseconds since the Unix epoch.
func (it *Item) FullAt() int64 { return it.Result.Now + it.UntilFull().Microseconds() }

// UsedAsOf returns the usage in later, a later answer for the same key. It returns otherwise if that
// answer has no figures, or has come after the item's charge has lapsed.
func (it *Item) UsedAsOf(later *Item, otherwise int64) int64 {
	if now := later.Result.Now; now == 0 || later.Uncounted || now >= it.Result.Now+it.Result.Reset && it.Result.Spent {
		return otherwise
	}
	return later.Result.Used
}

// A Key is one key of one counter, within this process.
type Key = remote.ID

// CounterKey returns what the item operates on.
func (it *Item) CounterKey() Key { return remote.IDOf(&it.Op) }

// isLocal reports whether the item's counter is in this process although there is a shared store.
func (it *Item) isLocal() bool { return it.Local || it.Counter.Limit.Kind == strategy.Unlimited }

// isPending reports whether the item is still to be answered for the shared store.
func (it *Item) isPending() bool { return !it.isLocal() && it.Result.Verdict == strategy.Unknown }
