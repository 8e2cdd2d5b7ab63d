package counters

import (
	"context"
	"time"

	"github.com/sluice/sluice/core/internal/advance"
	"github.com/sluice/sluice/core/internal/remote"
	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/strategy"
)

// spendAdvances answers the spends that quota drawn ahead can pay for, and the refunds
// of such spends. If the rest of the batch refuses, they are given back like any other.
// It returns a context that has the rest of the request's time.
func (sh *shared) spendAdvances(ctx context.Context, b *Batch) context.Context {
	refused := b.refused()
	for _, it := range b.Items {
		switch {
		case it.draw != nil && it.Verb.Returns():
			sh.advances.Return(it.draw, &it.Op, &it.Result)
		case it.Advance > 0 && it.Verb == strategy.Spend && !refused && it.isPending():
			ctx, it.draw = sh.advances.Take(ctx, &it.Op, &it.Result, it.Advance)
		default:
			it.draw = nil
		}
	}
	return ctx
}

// A drawStore is the counters as an [advance.Store].
type drawStore struct{ *Set }

var _ advance.Store = drawStore{}

// Send draws only if a draw's margin covers what the store may lack of this process's charges.
func (s drawStore) Send(start time.Time, ops []store.Op) []strategy.Decision {
	var all, due Batch
	s.shared.backlog.RLock()
	for _, op := range ops {
		it := &Item{Op: op}
		all.Items = append(all.Items, it)
		if op.Verb != strategy.Draw || s.shared.backlog.Unknown(&op) <= op.Cost*(strategy.DrawShare/2) {
			due.Items = append(due.Items, it)
		}
	}
	s.shared.backlog.RUnlock()
	_ = s.Apply(remote.WithSince(context.Background(), start), &due) // that context never ends
	all.load(all.Items)
	return all.results
}

func (s drawStore) Asked(op *store.Op) int64 { return grown(0, s.shared.stripe(op).out.Load()) }

// Closing implements [remote.Watcher].
func (sh *shared) Closing() { sh.advances.Close() }
