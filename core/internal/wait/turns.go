// Package wait keeps the lines of requests that wait in this process: for a
// turn that a store has promised, or for a slot.
package wait

import (
	"slices"
	"sync"
	"time"
)

// A Key names a line: one key of one counter.
type Key struct {
	Counter uint64
	Digest  [16]byte
}

// Turns tracks requests that hold a reservation. The zero value is ready.
type Turns struct {
	mu    sync.Mutex
	lines map[Key]*turnLine
}

type turnLine struct {
	turns      []*Turn
	cancelling sync.Mutex // each cancellation needs the outcome of the last
}

// A Turn is one reservation.
type Turn struct {
	Due     time.Time
	Receipt int64         // the store's; for a bucket, a time in microseconds
	Length  time.Duration // how long a bucket takes to drain it; 0 for a window
	Moved   chan struct{} // signalled when it moves up; buffered

	turns *Turns
	key   Key
	line  *turnLine
	shift time.Duration
}

// Join puts t in key's line, unless that has most turns already.
func (ts *Turns) Join(key Key, t *Turn, most int) bool {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	line := ts.lines[key]
	if line == nil {
		if line = new(turnLine); ts.lines == nil {
			ts.lines = map[Key]*turnLine{}
		}
		ts.lines[key] = line
	} else if len(line.turns) >= most {
		return false
	}
	t.turns, t.key, t.line = ts, key, line
	line.turns = append(line.turns, t)
	return true
}

// Left returns how long t still has to wait.
func (t *Turn) Left() time.Duration {
	t.turns.mu.Lock()
	defer t.turns.mu.Unlock()
	return time.Until(t.Due) - t.shift
}

// Leave takes t out of its line, if it is still there.
func (t *Turn) Leave() {
	t.turns.mu.Lock()
	defer t.turns.mu.Unlock()
	if i := slices.Index(t.line.turns, t); i >= 0 {
		if t.line.turns = slices.Delete(t.line.turns, i, i+1); len(t.line.turns) == 0 {
			delete(t.turns.lines, t.key)
		}
	}
}

// Cancel gives t up. A bucket can only take back its last turn, so the turns
// behind t each move up one, and giveBack is asked to return the last of them.
// If the store refuses, because another process waits behind, nothing moves.
func (t *Turn) Cancel(giveBack func(receipt int64) bool) {
	t.line.cancelling.Lock()
	defer t.line.cancelling.Unlock()
	defer t.Leave()

	t.turns.mu.Lock()
	var behind []*Turn
	end := -t.shift
	for _, other := range t.line.turns {
		if t.Length > 0 && other.Receipt-other.shift.Microseconds() > t.Receipt-t.shift.Microseconds() {
			behind, end = append(behind, other), end+other.Length
		}
	}
	t.turns.mu.Unlock()

	if !giveBack(t.Receipt + end.Microseconds()) {
		return
	}
	t.turns.mu.Lock()
	defer t.turns.mu.Unlock()
	for _, other := range behind {
		other.shift += t.Length
		signal(other.Moved)
	}
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
