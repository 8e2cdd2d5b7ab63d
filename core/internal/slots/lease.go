package slots

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/core/internal/counters"
	"github.com/sluice/sluice/core/internal/finish"
	"github.com/sluice/sluice/core/internal/quota"
	"github.com/sluice/sluice/core/strategy"
	"github.com/sluice/sluice/internal/wrap"
)

// retryRenewal is how soon a failed renewal is tried again.
const retryRenewal = time.Second

// A Lease holds the slots of one request. In a shared store the slots expire unless they are renewed,
// so that a replica that dies does not keep them.
type Lease struct {
	pool  *Pool
	slots []slot
	// room saves an allocation in the usual case of one slot.
	room [1]slot
	// hijacks is the writer that Wrap returns. It is here to save an allocation.
	hijacks wrap.HijackWatch

	// mu is held during a renewal, which must not follow the release.
	mu sync.Mutex
	// holders counts the handler, and a connection that the handler has hijacked.
	holders int
	renewal *time.Timer
}

type slot struct {
	counters.Item
	tenant uint64
	held   *atomic.Int64
}

// NewLease returns a lease with no slots.
func (p *Pool) NewLease() *Lease {
	l := &Lease{pool: p, holders: 1}
	l.slots = l.room[:0]
	return l
}

// Add adds the slot that the claim has taken. Until its release, the slot counts towards the totals of
// its rule and its tenant.
func (l *Lease) Add(c *quota.Claim) {
	l.mu.Lock()
	defer l.mu.Unlock()
	held := &c.Quota.Rule.Slots
	l.slots = append(l.slots, slot{tenant: c.Rank.Tenant, held: held})
	l.slots[len(l.slots)-1].Item = c.Item
	l.pool.queues.countHeld(holder{c.CounterKey(), c.Rank.Tenant}, 1)
	held.Add(1)
	l.renewLater()
}

func (l *Lease) renewLater() {
	var next time.Duration
	for i := range l.slots {
		s := &l.slots[i]
		if !l.pool.counters.IsShared(&s.Item) {
			continue
		}
		period := max(time.Duration(s.Result.Reset)*time.Microsecond/3, time.Millisecond)
		if s.StandIn {
			period = retryRenewal
		}
		if next == 0 || period < next {
			next = period
		}
	}
	switch {
	case next == 0:
	case l.renewal == nil:
		l.renewal = time.AfterFunc(next, l.renew)
	default:
		l.renewal.Reset(next)
	}
}

// renew extends the lease. It also puts back a slot that the store has lost, or never had.
func (l *Lease) renew() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.holders > 0 {
		l.apply(strategy.Charge)
		l.renewLater()
	}
}

func (l *Lease) apply(verb strategy.Verb) {
	items := make([]*counters.Item, 0, 4)
	for i := range l.slots {
		l.slots[i].Verb = verb
		items = append(items, &l.slots[i].Item)
	}
	_ = l.pool.counters.Complete(items...) // A slot that is not released expires.
}

// Retain keeps the slots until the function that it returns is called.
func (l *Lease) Retain() (release func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.holders == 0 {
		return func() {}
	}
	l.holders++
	return l.release
}

// Finish implements [finish.Task]. It releases the slots, unless they are retained.
func (l *Lease) Finish(finish.Outcome) { l.release() }

func (l *Lease) release() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.holders--
	if l.holders > 0 {
		return
	}
	if l.renewal != nil {
		l.renewal.Stop()
	}
	for i := range l.slots { // This comes before the release, which wakes the first waiter.
		s := &l.slots[i]
		l.pool.queues.countHeld(holder{s.CounterKey(), s.tenant}, -1)
		s.held.Add(-1)
	}
	l.apply(strategy.Refund)
}
