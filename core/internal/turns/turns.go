// Package turns waits for quota that a store has reserved for a later time, and
// gives a turn back if its request leaves.
package turns

import (
	"context"
	"sync"
	"time"

	"github.com/sluice/sluice/core/internal/counters"
	"github.com/sluice/sluice/core/internal/quota"
	"github.com/sluice/sluice/core/strategy"
)

// Lines holds the turns that one limiter's requests wait for, by key. It is safe
// for concurrent use.
type Lines struct {
	counters *counters.Set
	sleep    func(context.Context, time.Duration) // replaces waiting, or is nil

	mu    sync.Mutex
	byKey map[counters.Key]*line
}

// NewLines returns the lines for turns that set has reserved.
func NewLines(set *counters.Set, sleep func(context.Context, time.Duration)) *Lines {
	return &Lines{counters: set, sleep: sleep, byKey: map[counters.Key]*line{}}
}

// await waits until the last of the claims' turns, and calls onJoin once it is in every
// line. If one of those is full, it refuses the request at once. If ctx ends, the turns are offered back.
func (ls *Lines) await(ctx context.Context, claims []*quota.Claim, onJoin func()) quota.Verdict {
	now, moved := time.Now(), make(chan struct{}, 1)
	var turns []*turn
	defer func() {
		for i, t := range turns {
			ls.leave(t)
			claims[i].Quota.Rule.Waiting.Add(-1)
		}
	}()
	for _, c := range claims {
		t := &turn{due: now.Add(c.Wait()), receipt: c.Result.Receipt, length: drainTime(&c.Item), moved: moved}
		if !ls.join(c.CounterKey(), t, c.Quota.Room) {
			return c.Refuse(quota.Busy, c.Wait())
		}
		turns = append(turns, t)
		c.Quota.Rule.Waiting.Add(1)
	}
	onJoin()

	timer := time.NewTimer(ls.untilLast(turns))
	defer timer.Stop()
	for {
		select {
		case <-timer.C:
			return quota.Verdict{}
		case <-moved:
			timer.Reset(ls.untilLast(turns))
		case <-ctx.Done():
			for i, t := range turns {
				ls.cancel(t, &claims[i].Item)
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
