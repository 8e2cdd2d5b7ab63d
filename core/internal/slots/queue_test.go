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
)

// Among any number of tenants, the first is who a search of the whole line would find,
// and nothing is remembered of a tenant that has gone.
func TestOrderAgreesWithASearch(t *testing.T) {
	const room = 50
	item := &counters.Item{Op: store.Op{Counter: store.NewCounter("r", "", strategy.Limit{Kind: strategy.Concurrency})}}
	for _, tenants := range []uint64{1, 5, 1 << 40} {
		rng, ls := rand.New(rand.NewPCG(tenants, 1)), &NewPool(counters.New(nil, diag.Log{})).lines
		var waiting []*place
		var holders []holder
		for range 20_000 {
			switch n := rng.IntN(10); {
			case n < 5:
				w := &Want{Item: item, Rank: quota.Rank{Priority: rng.IntN(3), Tenant: 1 + rng.Uint64N(tenants)}}
				w.Queue = quota.Queue{Room: room, Ranked: true, Drop: rng.IntN(2) == 0, NewestFirst: rng.IntN(2) == 0}
				if p := ls.join(w, new(int64), true); p != nil {
					waiting = append(waiting, p)
				}
			case n < 6 && len(waiting) > 0:
				ls.leave(waiting[rng.IntN(len(waiting))], false)
			case n < 8 && len(waiting) > 0:
				first := slices.MinFunc(waiting, func(a, b *place) int {
					held := func(p *place) int { return ls.held[holder{item.CounterKey(), p.want.Tenant}] }
					return cmp.Or(b.want.Priority-a.want.Priority, held(a)-held(b), cmp.Compare(a.flow.turn, b.flow.turn), cmp.Compare(a.number, b.number))
				})
				if !ls.review(first) || len(first.wake) == 0 {
					t.Fatalf("%d tenants: %+v is not first, or was not woken", tenants, first.want.Rank)
				}
				ls.leave(first, true)
				holders = append(holders, holder{item.CounterKey(), first.want.Tenant})
				ls.countHeld(holders[len(holders)-1], 1)
			case len(holders) > 0:
				ls.countHeld(holders[0], -1)
				holders = holders[1:]
			}
			for _, p := range waiting {
				outranks := func(other *place) bool { return other.line != nil && other.want.Priority < p.want.Priority }
				if isClosed(p.dropped) && slices.ContainsFunc(waiting, outranks) {
					t.Fatalf("%d tenants: %+v was dropped before a lower priority", tenants, p.want.Rank)
				}
			}
			waiting = slices.DeleteFunc(waiting, func(p *place) bool { return p.line == nil })
			if len(waiting) > room || len(ls.held) > len(holders) || len(waiting) > 0 && len(waiting[0].line.byTenant) > len(waiting) {
				t.Fatalf("%d tenants: more is remembered than %d waiters and %d holders", tenants, len(waiting), len(holders))
			}
		}
		for _, p := range waiting {
			ls.leave(p, false)
		}
		for _, h := range holders {
			ls.countHeld(h, -1)
		}
		if len(ls.byKey)+len(ls.held) != 0 || ls.waiting.Load() != 0 {
			t.Errorf("%d tenants: %d halls and %d holders are left", tenants, len(ls.byKey), len(ls.held))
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
