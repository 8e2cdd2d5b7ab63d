package counters

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/core/internal/diag"
	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/strategy"
)

// mirror keeps in memory what the shared store has said of an item, so that
// counting can go on from there. latest says that no newer answer is known.
func (sh *shared) mirror(it *Item, latest bool) {
	if it.Result.Verdict == strategy.Unknown {
		return
	}
	sh.local.Adopt(&it.Op, &it.Result, latest)
	switch op := it.Op; {
	case !it.IsSlot():
	case it.Result.Spent:
		op.Verb = strategy.Charge
		sh.applyOne(op)
	case op.Verb == strategy.Refund:
		sh.applyOne(op)
	}
}

func (sh *shared) applyOne(op store.Op) strategy.Decision {
	var results [1]strategy.Decision
	_ = sh.local.Apply(context.Background(), []store.Op{op}, results[:]) // memory never fails
	return results[0]
}

// failOver answers the items that the shared store has not, as their modes say.
func (sh *shared) failOver(b *Batch) {
	for _, it := range b.Items {
		switch {
		case it.Result.Verdict != strategy.Unknown:
		case it.OnFailure == FailLocal || !it.Verb.Asks():
			it.StandIn = true
		default:
			sh.openOrClose(it)
		}
	}
	sh.applyLocally(b, func(it *Item) bool { return it.StandIn && it.Result.Verdict == strategy.Unknown })
}

// openOrClose answers an item that is not counted during an outage. A ban that
// this process has seen still holds, and a cost that can never fit still does not.
func (sh *shared) openOrClose(it *Item) {
	op := it.Op
	op.Verb = strategy.Check
	switch known := sh.applyOne(op); {
	case known.Verdict == strategy.Banned || known.Verdict == strategy.Never:
		it.Result = known
	case it.OnFailure == FailOpen:
		it.Result.Verdict, it.Uncounted = strategy.Allowed, true
	default:
		it.Uncounted = true
	}
}

const (
	// A store that comes and goes gets this many lines, and then one a minute.
	outageBurst = 5
	// A client's old dials fail for a moment after an outage. A new one must outlast this.
	outageEcho = 2 * time.Second
)

// health knows whether the shared store is failing, and logs the changes.
type health struct {
	log             diag.Log
	down, announced atomic.Bool
	back            atomic.Pointer[time.Time] // when the log last said so
	lines           diag.Sampler
}

func (h *health) isDown() bool { return h.down.Load() }

func (h *health) failed(err error) {
	wasDown := h.down.Swap(true)
	if wasDown && h.announced.Load() {
		return
	}
	if back := h.back.Load(); back != nil && time.Since(*back) < outageEcho {
		return
	}
	if _, ok := h.lines.Take(time.Minute, outageBurst); ok && !h.announced.Swap(true) {
		h.log.Logger().Error("sluice: the store is failing, so each rule's OnStoreError applies", "error", err)
	}
}

func (h *health) recovered() {
	if h.down.Swap(false) && h.announced.Swap(false) {
		h.back.Store(new(time.Now()))
		h.log.Logger().Info("sluice: the store is back")
	}
}
