package counters

import (
	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/strategy"
)

// spendAdvances answers the spends that quota drawn ahead can pay for, and the refunds
// of such spends. If the rest of the batch refuses, they are given back like any other.
func (sh *shared) spendAdvances(b *Batch) {
	refused := b.refused()
	for _, it := range b.Items {
		switch {
		case it.draw != nil && it.Verb.Returns():
			sh.advances.Return(it.draw, &it.Op, &it.Result)
		case it.Advance > 0 && it.Verb == strategy.Spend && !refused && it.isPending():
			it.draw = sh.advances.Take(&it.Op, &it.Result, it.Advance)
		default:
			it.draw = nil
		}
	}
}

// sendAdvances applies the ledger's draws and refunds. The store may lack some of what
// this process has charged to a key, and then it draws only if a draw's margin covers that.
func (s *Set) sendAdvances(ops ...store.Op) []strategy.Decision {
	var b Batch
	var due []*Item
	s.shared.backlog.RLock()
	for _, op := range ops {
		it := &Item{Op: op}
		if b.Items = append(b.Items, it); op.Verb != strategy.Draw || s.shared.backlog.Unknown(&op) <= op.Cost*(strategy.DrawShare/2) {
			due = append(due, it)
		}
	}
	s.shared.backlog.RUnlock()
	_ = s.Complete(due...) // a draw then has no result, and a refund is written back
	b.load(b.Items)
	return b.results
}

// Closing implements [store.Watcher].
func (sh *shared) Closing() { sh.advances.Close() }
