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

// The first in a line is woken when this process frees a slot. It learns of
// other replicas' slots by asking, at first soon and then less often.
const (
	firstPoll = 20 * time.Millisecond
	lastPoll  = 200 * time.Millisecond
)

// A Pool is one limiter's slots. It is safe for concurrent use.
type Pool struct {
	counters *counters.Set
	lines    lines
}

// NewPool returns the pool of the slots in set.
func NewPool(set *counters.Set) *Pool {
	p := &Pool{counters: set, lines: lines{byKey: map[counters.Key]*hall{}, held: map[holder]int{}}}
	set.OnRelease = p.lines.released
	return p
}

// Review has every request that waits ask for its limit again, as that may have changed.
func (p *Pool) Review() { p.lines.markStale() }

// A Want is one slot that a request needs.
type Want struct {
	*counters.Item
	quota.Queue
	quota.Rank
	// capacity returns the counter of as many slots as there now are for the request,
	// whose name does not change, and its lane. It is asked before each try for a slot.
	capacity func() (_ *store.Counter, lane int64)
	waiting  *atomic.Int64 // counts the request while it is in its line
}

func (w *Want) refresh() { w.Counter, w.Lane = w.capacity() }

// A Stay is the bounds of one request's wait.
type Stay struct {
	Start time.Time // from which a queue's LongestWait counts
	// Crowded says that the lobby had no place for it, so it can only take another's.
	Crowded bool

	deadline time.Time // zero if there is none
	onJoin   func()    // called when the request has its place in a line
}

// acquire takes all the slots at once, waiting in line for whichever is lacking,
// and holds none meanwhile. It returns the index of the want that the request
// has given up on, and why. If that is "", the items' results are the verdict,
// which may be a refusal that no wait can mend.
func (p *Pool) acquire(ctx context.Context, wants []Want, stay Stay) (int, quota.Reason) {
	var batch counters.Batch
	lacking := -1
	for i := range wants {
		w := &wants[i]
		if lacking < 0 && p.lines.ahead(w.Item, w.Lane) > 0 {
			lacking = i
		}
		w.Verb, w.Soft = strategy.Spend, w.Shadow
		batch.Items = append(batch.Items, w.Item)
	}
	waiter := waiter{lines: &p.lines, Stay: stay}
	defer waiter.leave(false)
	for {
		if lacking >= 0 {
			if failure := waiter.await(ctx, &wants[lacking]); failure != "" {
				return lacking, failure
			}
		}
		for i := range wants {
			if i != lacking { // which has just asked
				wants[i].refresh()
			}
		}
		if p.counters.Apply(ctx, &batch) != nil {
			return max(lacking, 0), quota.Canceled
		}
		lacking = nextToAwait(wants, lacking)
		if lacking < 0 {
			waiter.leave(true)
			return 0, ""
		}
		if w := &wants[lacking]; !w.IsSlot() { // the store knows when there will be room
			waiter.poll = min(w.Wait(), lastPoll)
		}
	}
}

// nextToAwait returns the index of a want that has been refused and may queue,
// preferring the current one, or -1 if there is none or waiting is useless.
func nextToAwait(wants []Want, current int) int {
	next := -1
	for i, w := range wants {
		switch verdict := w.Result.Verdict; {
		case w.Shadow || verdict == strategy.Allowed:
		case verdict != strategy.Refused || w.Room == 0:
			return -1
		case next < 0 || i == current:
			next = i
		}
	}
	return next
}

// A waiter is a request that is in at most one line.
type waiter struct {
	Stay
	lines   *lines
	place   *place
	arrival int64         // 0 until it has joined a line
	poll    time.Duration // 0 unless it is first
}

func (w *waiter) leave(served bool) {
	if w.place != nil {
		w.lines.leave(w.place, served)
		w.place.want.waiting.Add(-1)
		w.place, w.poll = nil, 0
	}
}

// await waits in want's line until it is worth asking for the slot.
func (w *waiter) await(ctx context.Context, want *Want) quota.Reason {
	if w.place == nil || w.place.want != want {
		w.leave(false)
		w.place, w.Crowded = w.lines.join(want, &w.arrival, !w.Crowded), false
		if w.place == nil {
			return quota.Busy
		}
		want.waiting.Add(1)
		w.onJoin()
	}
	var patience, deadline <-chan time.Time
	if want.LongestWait > 0 {
		patience = time.After(time.Until(w.Start.Add(want.LongestWait)))
	}
	if !w.deadline.IsZero() {
		deadline = time.After(time.Until(w.deadline))
	}
	for {
		var poll <-chan time.Time
		if w.poll > 0 {
			poll = time.After(w.poll)
		}
		select {
		case <-w.place.wake:
			w.poll = firstPoll
		case <-poll:
			w.poll = min(2*w.poll, lastPoll)
		case <-w.place.dropped:
			return quota.Dropped
		case <-patience:
			return quota.Busy
		case <-deadline:
			return quota.TimedOut
		case <-ctx.Done():
			return quota.Canceled
		}
		want.refresh()
		if w.lines.review(w.place) {
			return ""
		}
		w.poll = 0 // the order has put another ahead of it
	}
}
