package core

import (
	"cmp"
	"encoding/binary"
	"math/rand/v2"
	"net/http"
	"runtime"
	"time"

	"github.com/sluice/sluice/core/internal/keypart"
	"github.com/sluice/sluice/core/internal/shed"
	"github.com/sluice/sluice/core/internal/slots"
	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/strategy"
)

// These are the parts of the steps that say how many slots there are, and who gets the next.

// adapt gives an item with an adaptive limit its route's present number of slots.
func (a *admission) adapt(it *item) {
	name := shed.RouteName{Pattern: cmp.Or(a.req.Route(), a.host)}
	if r := a.req.HTTP; r != nil && a.call == nil && name.Pattern != "" {
		switch r.Method {
		case http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete:
			name.Method = r.Method
		}
	}
	it.Local, it.route = true, it.rule.state.adaptive.Route(it.Key, name)
	it.Counter, it.lane = it.route.Slots(it.quota.Account.Main)
}

// rank reads the item's priority and tenant. Requests with neither a tenant nor an IP are one tenant.
func (a *admission) rank(it *item) {
	r, req := it.rule, &a.req
	if r.Priority != nil {
		it.rank.Priority = r.Priority(req)
	}
	if r.fairBy != nil {
		from := len(a.keys)
		a.keys, _ = r.fairBy.Append(a.keys, req, new(a.client()))
		var digest [16]byte
		keypart.LocalDigest(&digest, a.keys[from:])
		it.rank.Tenant = binary.LittleEndian.Uint64(digest[:]) | 1
	}
}

// want returns what the item needs to wait for its slot.
func (a *admission) want(it *item) slots.Want {
	w := slots.Want{Item: &it.Item, Queue: it.quota.Queue, Rank: it.rank}
	w.Capacity = func() (*store.Counter, int64) { return a.capacity(it) }
	w.Waiting = func(n int64) { it.rule.state.waiting.Add(n) }
	w.Lane = it.lane
	if it.route != nil {
		w.Queue = it.route.Queue(w.Queue, it.rank.Priority)
	}
	return w
}

// capacity returns the slots that a waiting item has under its rule as that is now,
// and its lane. If the rule has gone, or counts something else, it keeps its last limit.
func (a *admission) capacity(it *item) (_ *store.Counter, lane int64) {
	r, q := it.rule.latest(), it.quota
	a.limiter.overrides.Freshen(a.ctx)
	a.overridable = a.overridable || a.limiter.overrides.HasLimits()
	if r != it.rule || r.LimitFor != nil || a.overridable {
		a.findClient(r.needsUser && !it.rule.needsUser, r.needsPlan && !it.rule.needsPlan)
		q = a.quotaFor(&item{rule: r, Item: it.Item})
	}
	switch {
	case q.IsUnlimited() || r.Shadow && !it.Shadow:
		lifted := *it.Counter
		lifted.Limit.N, lifted.Limit.Capacity = strategy.MaxCount, strategy.MaxCount
		return &lifted, strategy.MaxCount
	case q.Account.Main.Name() == it.Counter.Name():
		it.quota = a.asCalled(q)
	}
	if it.route != nil {
		return it.route.Slots(it.quota.Account.Main)
	}
	return it.quota.Account.Main, it.quota.Queue.Lane
}

// latest returns what updates of its gate have made of the rule.
func (r *rule) latest() *rule {
	for next := r.successor.Load(); next != nil; next = r.successor.Load() {
		r = next
	}
	return r
}

// succeed hands the requests that wait under old's rules on to those of p.
func (l *Limiter) succeed(old, p *compiledPolicy) {
	byName := map[string]*rule{}
	for _, r := range p.rules {
		byName[r.Name] = r
	}
	for _, r := range old.rules {
		r.successor.Store(byName[r.Name])
	}
	l.slots.Review()
}

// holdAdaptive keeps an adaptive slot, in a lease of its own since a stream gives it up early.
func (a *admission) holdAdaptive(it *item) {
	lease, work := a.limiter.slots.NewLease(), a.work()
	lease.Add(&it.Item, it.rank.Tenant, &it.rule.state.slots)
	terms := shed.Terms{Caller: a.ctx, MaxLatency: it.quota.Terms.Latency, Queued: !a.waitingSince.IsZero(), Priority: it.rank.Priority, Outbound: a.call != nil}
	work.Watch(it.route.Start(&it.Item, lease, terms, &work.List))
	if !it.Shadow {
		// Handlers that are bound by the CPU queue in the scheduler, before any middleware,
		// where they hold no slot and add no latency. Going to the back of that queue with
		// a slot in hand shows it to the controller.
		runtime.Gosched()
	}
}

// reword returns the item's own words for a refusal. An adaptive limit has one reason for
// want of a slot, and spreads its clients' retries.
func (it *item) reword(reason Reason, retryAfter time.Duration) (Reason, time.Duration) {
	if it.route != nil && (reason == ReasonBusy || reason == ReasonDropped) {
		return ReasonOverloaded, guessedRetry + rand.N(4*guessedRetry)
	}
	return reason, retryAfter
}
