package admin

import (
	"sync"
	"sync/atomic"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/internal/tally"
)

const (
	historyMinutes = 5
	historySeconds = 60 * historyMinutes
)

// traffic counts one rule's decisions. A request only adds to a total. The first request of each
// second also files what the totals gained in the second before.
type traffic struct {
	allowed, refused tally.Counter
	open             atomic.Int64 // This second is being counted.

	mu      sync.Mutex // mu guards the fields below, and changes to open.
	filed   sample     // These were the totals when the open second began.
	seconds [historySeconds]sample
}

type sample struct{ allowed, refused uint64 }

func (t *traffic) add(d *core.Decision, now int64) {
	if now > t.open.Load() {
		t.mu.Lock()
		t.advance(now)
		t.mu.Unlock()
	}
	if d.Allowed {
		t.allowed.Inc(d.Key[0])
	} else {
		t.refused.Inc(d.Key[0])
	}
}

// advance closes the seconds before now.
func (t *traffic) advance(now int64) {
	open := t.open.Load()
	if now <= open {
		return
	}
	totals := sample{t.allowed.Load(), t.refused.Load()}
	t.seconds[open%historySeconds] = sample{totals.allowed - t.filed.allowed, totals.refused - t.filed.refused}
	for idle := max(open+1, now-historySeconds); idle < now; idle++ {
		t.seconds[idle%historySeconds] = sample{}
	}
	t.filed = totals
	t.open.Store(now)
}

// trafficState is a rule's totals, and its counts for each of the last whole
// seconds, oldest first.
type trafficState struct {
	Allowed         uint64   `json:"allowed"`
	Refused         uint64   `json:"refused"`
	AllowedBySecond []uint64 `json:"allowed_by_second"`
	RefusedBySecond []uint64 `json:"refused_by_second"`
}

func (t *traffic) state(now int64) trafficState {
	s := trafficState{t.allowed.Load(), t.refused.Load(), make([]uint64, historySeconds), make([]uint64, historySeconds)}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.advance(now)
	for i := range int64(historySeconds) {
		second := t.seconds[(t.open.Load()+i)%historySeconds]
		s.AllowedBySecond[i] = second.allowed
		s.RefusedBySecond[i] = second.refused
	}
	return s
}
