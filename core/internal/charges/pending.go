package charges

import (
	"sync"
	"time"

	"github.com/sluice/sluice/core/internal/counters"
	"github.com/sluice/sluice/core/strategy"
)

// pendingLimit returns the limit of the counter that holds a cost while it may yet be given back. With
// a lease, the counter holds the cost for one lease at a time, so that what a dead replica has left
// counts as kept. Without a lease, it holds the cost for as long as the main counter does.
func pendingLimit(main strategy.Limit, lease time.Duration) strategy.Limit {
	pending := strategy.Limit{Kind: strategy.SlidingWindow, N: strategy.MaxCount, Capacity: strategy.MaxCount, Window: main.Window}
	if lease > 0 {
		pending.Window = min(main.Window, lease.Microseconds())
	} else if main.Kind == strategy.Calendar {
		pending.Kind = main.Kind
		pending.Zone = main.Zone
		pending.StartDay = main.StartDay
	}
	return pending
}

// A pendingCost renews one request's cost in the pending counter, until the request ends or its charge
// expires.
type pendingCost struct {
	counters *counters.Set
	expires  time.Time

	mu      sync.Mutex // mu is held during a renewal, which must not follow the refund.
	item    *counters.Item
	renewal *time.Timer // renewal is nil once the renewals have stopped.
}

// holdPending keeps the item's cost pending for up to life.
func holdPending(set *counters.Set, it *counters.Item, life time.Duration) *pendingCost {
	p := &pendingCost{counters: set, item: it}
	if it.Result.Spent && set.IsShared(it) && life > p.lease() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.expires = time.Now().Add(life)
		p.renewal = time.AfterFunc(p.lease()/3, p.renew)
	}
	return p
}

func (p *pendingCost) lease() time.Duration {
	return time.Duration(p.item.Counter.Limit.Window) * time.Microsecond
}

func (p *pendingCost) renew() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.renewal == nil || time.Now().After(p.expires) {
		return
	}
	next := p.item.Then(strategy.Op{Verb: strategy.Charge, Cost: p.item.Cost})
	_ = p.counters.Complete(next, p.item.Refund()) // After a failure both operations are written back.
	if next.Result.Spent {
		p.item = next
		p.renewal.Reset(p.lease() / 3)
	}
}

// stop ends the renewals, and returns the item that holds the cost.
func (p *pendingCost) stop() *counters.Item {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.renewal != nil {
		p.renewal.Stop()
		p.renewal = nil
	}
	return p.item
}
