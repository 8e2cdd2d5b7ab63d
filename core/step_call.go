package core

import (
	"slices"
	"time"

	"github.com/sluice/sluice/core/internal/counters"
	"github.com/sluice/sluice/core/internal/keypart"
	"github.com/sluice/sluice/core/internal/outgoing"
	"github.com/sluice/sluice/core/internal/quota"
	"github.com/sluice/sluice/core/strategy"
)

// This is what differs for a request that the service sends.

// decideCall runs the pipeline, and gives the transport what it needs of an allowed call.
func (a *admission) decideCall(call *outgoing.Call) (Pass, error) {
	a.call, a.host = call, outgoing.Host(a.req.HTTP.URL)
	a.decide()
	if work := a.pass.work; work != nil {
		call.Up, call.Down = work.Meters()
	}
	set, vendor := a.limiter.counters, a.vendorItems()
	call.Pause = func(d time.Duration) {
		var pauses []*counters.Item
		for i := range vendor {
			more, _ := vendor[i].holdBack(strategy.Pause, d) // one too short to store has passed already
			pauses = append(pauses, more...)
		}
		_ = set.Complete(pauses...) // after a failure it holds here, and is written back
	}
	return a.pass, a.err
}

// vendorItems returns the items that count by the call's host, or if none does, all that
// limit it. So one host does not pause a limit that it shares with others.
func (a *admission) vendorItems() []item {
	items := slices.DeleteFunc(slices.Clone(a.items), func(it item) bool { return !it.quota.Limits() })
	byHost := func(it item) bool { return keypart.Has(a.key(&it), keypart.Callee) }
	if slices.ContainsFunc(items, byHost) {
		return slices.DeleteFunc(items, func(it item) bool { return !byHost(it) })
	}
	return items
}

// planCall makes a call wait for its limits.
func (a *admission) planCall() {
	if a.call == nil {
		return
	}
	limits := 0
	for i := range a.items {
		if a.items[i].quota.Limits() {
			limits++
		}
	}
	a.crosses = limits > 1
	for i := range a.items {
		it := &a.items[i]
		it.quota = a.asCalled(it.quota)
		it.Span = it.quota.Op.Span
	}
}

// asCalled returns q as it applies to the request, which may be a call.
func (a *admission) asCalled(q *quota.Quota) *quota.Quota {
	if a.call == nil {
		return q
	}
	return q.ForCall(a.crosses)
}
