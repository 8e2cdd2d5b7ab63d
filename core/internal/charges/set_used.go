package charges

import (
	"context"

	"github.com/sluice/sluice/core/internal/counters"
	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/strategy"
)

// PlanUsage returns the operations that replace the usage of the item's key with used. They belong in
// one batch. PlanUsage itself changes nothing, but may ask the store for the time.
//
// A warning is given at most once, and whoever counted used may have given it already. So the shares that
// used has reached are marked as warned of. The pending counter is left to the requests in flight.
func (c *Counters) PlanUsage(ctx context.Context, set *counters.Set, it *counters.Item, used int64) ([]*counters.Item, error) {
	limit := &c.Main.Limit
	if limit.Kind == strategy.Unlimited {
		return nil, nil
	}
	items := replace(it, c.Main, used)
	if c.Kept != nil {
		items = append(items, replace(it, c.Kept, used)...)
	}
	if c.Thresholds == nil {
		return items, nil
	}
	windowLeft := limit.Window
	if limit.Kind == strategy.Calendar {
		look := it.Look()
		if err := set.Manage(ctx, []*counters.Item{look}); err != nil {
			return nil, err
		}
		windowLeft = Reading{Main: look}.windowLeft()
	}
	for _, m := range c.Thresholds.marks {
		var token int64
		if m.isReached(used, limit.Capacity) {
			token = newToken()
		}
		items = append(items, replace(it, m.lasting(windowLeft), token)...)
	}
	return items, nil
}

// replace returns a Reset of the item's key on the counter, and the operation that then charges used.
func replace(it *counters.Item, counter *store.Counter, used int64) []*counters.Item {
	if counter.Limit.N == 0 { // A limit of 0 takes no charge, but shares its count with other limits.
		counter = new(*counter)
		counter.Limit.N, counter.Limit.Capacity = 1, 1
	}
	charge := strategy.Op{Verb: strategy.Charge, Cost: used}
	if l := &counter.Limit; l.Kind == strategy.WarmUp {
		// A Charge weighs up to three times its cost on a cold key. A Restore weighs what drains in its span.
		charge.Verb = strategy.Restore
		charge.Span = int64(min(float64(used)*float64(l.Window)/float64(l.N), strategy.MaxSpan))
	}
	return []*counters.Item{it.On(counter, strategy.Op{Verb: strategy.Reset}), it.On(counter, charge)}
}
