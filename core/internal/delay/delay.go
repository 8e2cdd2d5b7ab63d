// Package delay waits for quota that a store has reserved for a later time, and
// gives a reservation back if its request leaves.
package delay

import (
	"context"
	"sync"
	"time"

	"github.com/sluice/sluice/core/internal/counters"
	"github.com/sluice/sluice/core/internal/quota"
	"github.com/sluice/sluice/core/strategy"
)

// Queues holds the reservations that one limiter's requests wait for, by key. It is safe
// for concurrent use.
type Queues struct {
	counters *counters.Set
	// sleep replaces waiting, unless it is nil.
	sleep func(context.Context, time.Duration)

	mu    sync.Mutex
	byKey map[counters.Key]*queue
}

// NewQueues returns empty queues for the reservations that set makes.
func NewQueues(set *counters.Set, sleep func(context.Context, time.Duration)) *Queues {
	return &Queues{counters: set, sleep: sleep, byKey: map[counters.Key]*queue{}}
}

// await waits until the last of the claims' reservations is due, and calls onJoin once the request is
// in every queue. If a queue is full, the request is refused at once. If ctx ends, the reservations
// are offered back to the store.
func (qs *Queues) await(ctx context.Context, claims []*quota.Claim, onJoin func()) quota.Verdict {
	now := time.Now()
	moved := make(chan struct{}, 1)
	var reservations []*reservation
	defer func() {
		for i, r := range reservations {
			qs.leave(r)
			claims[i].Quota.Rule.Waiting.Add(-1)
		}
	}()
	for _, c := range claims {
		r := &reservation{due: now.Add(c.Wait()), receipt: c.Result.Receipt, length: drainTime(&c.Item), moved: moved}
		if !qs.join(c.CounterKey(), r, c.Quota.Room) {
			return c.Refuse(quota.Busy, c.Wait())
		}
		reservations = append(reservations, r)
		c.Quota.Rule.Waiting.Add(1)
	}
	onJoin()

	timer := time.NewTimer(qs.untilLast(reservations))
	defer timer.Stop()
	for {
		select {
		case <-timer.C:
			return quota.Verdict{}
		case <-moved:
			timer.Reset(qs.untilLast(reservations))
		case <-ctx.Done():
			for i, r := range reservations {
				qs.cancel(r, &claims[i].Item)
			}
			return quota.Cancel(ctx.Err())
		}
	}
}

// drainTime returns how long a bucket takes to drain the item's cost, or 0 for a window.
func drainTime(it *counters.Item) time.Duration {
	l := &it.Counter.Limit
	if !l.Kind.IsBucket() {
		return 0
	}
	micros := min(float64(it.Cost)*float64(l.Window)/float64(l.N), strategy.MaxSpan)
	return time.Duration(micros * float64(time.Microsecond))
}
