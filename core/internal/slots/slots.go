// Package slots limits work in flight: it acquires slots, queues requests for
// them, renews their leases and releases them.
//
// A request first asks for its slots in the gate's one batch, beside its other
// rules. Only one that does not get them there goes on to [Pool.Wait]. A rate's
// quota can be waited for in the same way, where it must be taken with the slots.
package slots

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/core/internal/counters"
	"github.com/sluice/sluice/core/internal/quota"
	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/strategy"
)

// The first in a queue is woken when this process frees a slot. It learns of
// other replicas' slots by asking, at first soon and then less often.
const (
	firstPoll = 20 * time.Millisecond
	lastPoll  = 200 * time.Millisecond
)

// A Pool is one limiter's slots. It is safe for concurrent use.
type Pool struct {
	counters *counters.Set
	queues   queues
}

// NewPool returns the pool of the slots in set.
func NewPool(set *counters.Set) *Pool {
	p := &Pool{counters: set, queues: queues{byKey: map[counters.Key]*keyQueues{}, held: map[holder]int{}}}
	set.OnRelease = p.queues.released
	return p
}

// Review has every request that waits ask for its limit again, as that may have changed.
func (p *Pool) Review() { p.queues.markStale() }

// A demand is one slot that a request needs.
type demand struct {
	*counters.Item
	quota.Queue
	quota.Rank
	// capacity returns the counter of as many slots as there now are for the request,
	// whose name does not change, and its lane. It is asked before each try for a slot.
	capacity func() (_ *store.Counter, lane int64)
	waiting  *atomic.Int64 // counts the request while it is in its queue
}

func (d *demand) refresh() { d.Counter, d.Lane = d.capacity() }

// A Bounds is the bounds of one request's wait.
type Bounds struct {
	Start time.Time // from which a queue's LongestWait counts
	// OverCap says that the lobby had no waiter for it, so it can only take another's.
	OverCap bool

	deadline time.Time // zero if there is none
	onJoin   func()    // called when the request has its waiter in a queue
}

// acquire takes all the slots at once, waiting in queue for whichever is lacking,
// and holds none meanwhile. It returns the index of the demand that the request
// has given up on, and why. If that is "", the items' results are the verdict,
// which may be a refusal that no wait can mend.
func (p *Pool) acquire(ctx context.Context, demands []demand, bounds Bounds) (int, quota.Reason) {
	var batch counters.Batch
	lacking := -1
	for i := range demands {
		d := &demands[i]
		if lacking < 0 && p.queues.ahead(d.Item, d.Lane) > 0 {
			lacking = i
		}
		d.Verb, d.Soft = strategy.Spend, d.Shadow
		batch.Items = append(batch.Items, d.Item)
	}
	a := acquisition{queues: &p.queues, Bounds: bounds}
	defer a.leave(false)
	for {
		if lacking >= 0 {
			if failure := a.await(ctx, &demands[lacking]); failure != "" {
				return lacking, failure
			}
		}
		for i := range demands {
			if i != lacking { // which has just asked
				demands[i].refresh()
			}
		}
		if p.counters.Apply(ctx, &batch) != nil {
			return max(lacking, 0), quota.Canceled
		}
		lacking = nextToAwait(demands, lacking)
		if lacking < 0 {
			a.leave(true)
			return 0, ""
		}
		if d := &demands[lacking]; !d.IsSlot() { // the store knows when there will be room
			a.poll = min(d.Wait(), lastPoll)
		}
	}
}

// nextToAwait returns the index of a demand that has been refused and may queue,
// preferring the current one, or -1 if there is none or waiting is useless.
func nextToAwait(demands []demand, current int) int {
	next := -1
	for i, d := range demands {
		switch verdict := d.Result.Verdict; {
		case d.Shadow || verdict == strategy.Allowed:
		case verdict != strategy.Refused || d.Room == 0:
			return -1
		case next < 0 || i == current:
			next = i
		}
	}
	return next
}

// An acquisition is a request that is in at most one queue.
type acquisition struct {
	Bounds
	queues  *queues
	waiter  *waiter
	arrival int64         // 0 until it has joined a queue
	poll    time.Duration // 0 unless it is first
}

func (a *acquisition) leave(served bool) {
	if a.waiter != nil {
		a.queues.leave(a.waiter, served)
		a.waiter.demand.waiting.Add(-1)
		a.waiter, a.poll = nil, 0
	}
}

// await waits in demand's queue until it is worth asking for the slot.
func (a *acquisition) await(ctx context.Context, d *demand) quota.Reason {
	if a.waiter == nil || a.waiter.demand != d {
		a.leave(false)
		a.waiter, a.OverCap = a.queues.join(d, &a.arrival, !a.OverCap), false
		if a.waiter == nil {
			return quota.Busy
		}
		d.waiting.Add(1)
		a.onJoin()
	}
	var longestWait, deadline <-chan time.Time
	if d.LongestWait > 0 {
		longestWait = time.After(time.Until(a.Start.Add(d.LongestWait)))
	}
	if !a.deadline.IsZero() {
		deadline = time.After(time.Until(a.deadline))
	}
	for {
		var poll <-chan time.Time
		if a.poll > 0 {
			poll = time.After(a.poll)
		}
		select {
		case <-a.waiter.wake:
			a.poll = firstPoll
		case <-poll:
			a.poll = min(2*a.poll, lastPoll)
		case <-a.waiter.dropped:
			return quota.Dropped
		case <-longestWait:
			return quota.Busy
		case <-deadline:
			return quota.TimedOut
		case <-ctx.Done():
			return quota.Canceled
		}
		d.refresh()
		if a.queues.review(a.waiter) {
			return ""
		}
		a.poll = 0 // the order has put another ahead of it
	}
}
