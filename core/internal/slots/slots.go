// Package slots limits work in flight: it acquires slots, queues requests for
// them, renews their leases and releases them.
//
// A request first asks for its slots in the gate's one batch, beside its other rules. Only a request
// that does not get them there goes on to [Pool.Wait]. A request can wait for a rate's quota in the
// same way, if the quota must be taken together with the slots.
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

// The first waiter in a queue is woken when this process frees a slot. It polls for the slots that
// other replicas free, with exponential backoff between these bounds.
const (
	firstPoll = 20 * time.Millisecond
	lastPoll  = 200 * time.Millisecond
)

// A Pool manages one limiter's slots. It is safe for concurrent use.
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

// Review makes every waiting request ask for its limit again, because the limit may have changed.
func (p *Pool) Review() { p.queues.markStale() }

// A demand is one slot that a request needs.
type demand struct {
	*counters.Item
	quota.Queue
	quota.Rank
	// capacity returns the request's present lane, and a counter with its present number of slots. The
	// counter's name does not change. capacity is called before each try for a slot.
	capacity func() (_ *store.Counter, lane int64)
	// waiting counts the rule's requests that are in a queue.
	waiting *atomic.Int64
}

func (d *demand) refresh() { d.Counter, d.Lane = d.capacity() }

// Bounds limit one request's wait.
type Bounds struct {
	// Start is the time from which a queue's LongestWait counts.
	Start time.Time
	// OverCap is set if the [WaiterCap] had no room for the request, which can then wait only by
	// displacing another.
	OverCap bool

	// deadline is zero if the request has none.
	deadline time.Time
	// onJoin is called when the request has joined a queue.
	onJoin func()
}

// acquire takes all the slots at once. It queues for whichever slot is lacking, and holds none
// meanwhile. It returns the index of the demand that the request has given up on, and the reason. If
// the reason is "", the items' results are the verdict, which may be a refusal that no wait can end.
func (p *Pool) acquire(ctx context.Context, demands []demand, bounds Bounds) (int, quota.Reason) {
	var batch counters.Batch
	lacking := -1
	for i := range demands {
		d := &demands[i]
		if lacking < 0 && p.queues.ahead(d.Item, d.Lane) > 0 {
			lacking = i
		}
		d.Verb = strategy.Spend
		d.Soft = d.Shadow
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
			if i != lacking { // The lacking demand has just been refreshed.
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
		if d := &demands[lacking]; !d.IsSlot() { // For a rate, the store knows when there will be room.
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

// An acquisition is one request's attempt to get its slots. The request is in at most one queue at a
// time.
type acquisition struct {
	Bounds
	queues  *queues
	waiter  *waiter
	arrival int64         // The arrival is 0 until the request has joined a queue.
	poll    time.Duration // The interval is 0 unless the request is first in its queue.
}

func (a *acquisition) leave(served bool) {
	if a.waiter != nil {
		a.queues.leave(a.waiter, served)
		a.waiter.demand.waiting.Add(-1)
		a.waiter = nil
		a.poll = 0
	}
}

// await waits in d's queue until it is worth asking for the slot.
func (a *acquisition) await(ctx context.Context, d *demand) quota.Reason {
	if a.waiter == nil || a.waiter.demand != d {
		a.leave(false)
		a.waiter = a.queues.join(d, &a.arrival, !a.OverCap)
		a.OverCap = false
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
		a.poll = 0 // Another waiter is now ahead of this request.
	}
}
