// Package turns waits for quota that a store has reserved for a later time, and
// gives a turn back if its request leaves.
package turns

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/core/internal/counters"
	"github.com/sluice/sluice/core/strategy"
)

// Lines holds the turns that one limiter's requests wait for, by key. It is safe
// for concurrent use.
type Lines struct {
	counters *counters.Set

	mu    sync.Mutex
	byKey map[counters.Key]*line
}

// NewLines returns the lines for turns that set has reserved.
func NewLines(set *counters.Set) *Lines {
	return &Lines{counters: set, byKey: map[counters.Key]*line{}}
}

// A Want is an item that has been allowed for a later time.
type Want struct {
	*counters.Item
	Room    int           // how many requests of its key may wait
	Waiting *atomic.Int64 // counts the request while it does
}

// Await waits until the last of the turns, and calls onJoin once it is in every
// line. If one of those is full, it returns that want's index at once, and
// otherwise -1. The error is ctx's, and then the turns have been offered back.
func (ls *Lines) Await(ctx context.Context, wants []Want, onJoin func()) (full int, _ error) {
	now, moved := time.Now(), make(chan struct{}, 1)
	var turns []*turn
	defer func() {
		for i, t := range turns {
			ls.leave(t)
			wants[i].Waiting.Add(-1)
		}
	}()
	for i, w := range wants {
		t := &turn{due: now.Add(w.Wait()), receipt: w.Result.Receipt, length: drainTime(w.Item), moved: moved}
		if !ls.join(w.CounterKey(), t, w.Room) {
			return i, nil
		}
		turns = append(turns, t)
		w.Waiting.Add(1)
	}
	onJoin()

	timer := time.NewTimer(ls.untilLast(turns))
	defer timer.Stop()
	for {
		select {
		case <-timer.C:
			return -1, nil
		case <-moved:
			timer.Reset(ls.untilLast(turns))
		case <-ctx.Done():
			for i, t := range turns {
				ls.cancel(t, wants[i].Item)
			}
			return -1, ctx.Err()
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
