package slots

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/sluice/sluice/core/internal/counters"
	"github.com/sluice/sluice/core/internal/diag"
	"github.com/sluice/sluice/core/internal/quota"
	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/strategy"
	"github.com/sluice/sluice/internal/bulk"
)

// Among any number of tenants, the first is who a search of the whole queue would find,
// and nothing is remembered of a tenant that has gone.
func TestOrderAgreesWithASearch(t *testing.T) {
	const room = 50
	item := &counters.Item{Op: store.Op{Counter: store.NewCounter("r", "", strategy.Limit{Kind: strategy.Concurrency})}}
	for _, tenants := range []uint64{1, 5, 1 << 40} {
		rng, qs := rand.New(rand.NewPCG(tenants, 1)), &NewPool(counters.New(nil, diag.Log{})).queues
		var waiting []*waiter
		var holders []holder
		for range bulk.Size(20_000, 2000) {
			switch n := rng.IntN(10); {
			case n < 5:
				d := &demand{Item: item, Rank: quota.Rank{Priority: rng.IntN(3), Tenant: 1 + rng.Uint64N(tenants)}}
				d.Queue = quota.Queue{Room: room, Ranked: true, Drop: rng.IntN(2) == 0, NewestFirst: rng.IntN(2) == 0}
				if w := qs.join(d, new(int64), true); w != nil {
					waiting = append(waiting, w)
				}
			case n < 6 && len(waiting) > 0:
				qs.leave(waiting[rng.IntN(len(waiting))], false)
			case n < 8 && len(waiting) > 0:
				first := slices.MinFunc(waiting, func(a, b *waiter) int {
					held := func(w *waiter) int { return qs.held[holder{item.CounterKey(), w.demand.Tenant}] }
					return cmp.Or(b.demand.Priority-a.demand.Priority, held(a)-held(b), cmp.Compare(a.flow.sequence, b.flow.sequence), cmp.Compare(a.number, b.number))
				})
				if !qs.review(first) || len(first.wake) == 0 {
					t.Fatalf("%d tenants: %+v is not first, or was not woken", tenants, first.demand.Rank)
				}
				qs.leave(first, true)
				holders = append(holders, holder{item.CounterKey(), first.demand.Tenant})
				qs.countHeld(holders[len(holders)-1], 1)
			case len(holders) > 0:
				qs.countHeld(holders[0], -1)
				holders = holders[1:]
			}
			for _, w := range waiting {
				outranks := func(other *waiter) bool { return other.queue != nil && other.demand.Priority < w.demand.Priority }
				if isClosed(w.dropped) && slices.ContainsFunc(waiting, outranks) {
					t.Fatalf("%d tenants: %+v was dropped before a lower priority", tenants, w.demand.Rank)
				}
			}
			waiting = slices.DeleteFunc(waiting, func(w *waiter) bool { return w.queue == nil })
			if len(waiting) > room || len(qs.held) > len(holders) || len(waiting) > 0 && len(waiting[0].queue.byTenant) > len(waiting) {
				t.Fatalf("%d tenants: more is remembered than %d waiters and %d holders", tenants, len(waiting), len(holders))
			}
		}
		for _, w := range waiting {
			qs.leave(w, false)
		}
		for _, h := range holders {
			qs.countHeld(h, -1)
		}
		if len(qs.byKey)+len(qs.held) != 0 || qs.waiting.Load() != 0 {
			t.Errorf("%d tenants: %d keys and %d holders are left", tenants, len(qs.byKey), len(qs.held))
		}
	}
}

func isClosed(c chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
