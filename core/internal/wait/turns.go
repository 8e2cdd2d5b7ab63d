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
	turns      []*Turn    // with holes: those that were given up, and not yet taken back
	waiting    int        // the others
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
	// giveBack is set once it is a hole.
	giveBack func(receipt int64) bool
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
	} else if line.waiting >= most {
		return false
	}
	t.turns, t.key, t.line = ts, key, line
	line.turns, line.waiting = append(line.turns, t), line.waiting+1
	return true
}

// Left returns how long t still has to wait.
func (t *Turn) Left() time.Duration {
	t.turns.mu.Lock()
	defer t.turns.mu.Unlock()
	return time.Until(t.Due) - t.shift
}

// Leave takes t out of its line, once it has come or has been cancelled.
func (t *Turn) Leave() {
	t.turns.mu.Lock()
	defer t.turns.mu.Unlock()
	line := t.line
	line.turns = slices.DeleteFunc(line.turns, func(other *Turn) bool {
		return other == t && t.giveBack == nil || other.giveBack != nil && time.Until(other.Due) <= other.shift
	})
	if line.waiting--; line.waiting == 0 {
		delete(t.turns.lines, t.key)
	}
}

// Cancel gives t up. A bucket can only take back its last turn, so the turns
// behind t each move up one, and giveBack is asked to return the last of them.
//
// The store refuses if a turn lies behind that this line does not know: another
// process's, or one that is about to join. t then stays as a hole, and the next
// cancellation offers it again.
func (t *Turn) Cancel(giveBack func(receipt int64) bool) {
	if t.Length == 0 {
		giveBack(t.Receipt)
		return
	}
	ts, line := t.turns, t.line
	ts.mu.Lock()
	t.giveBack = giveBack
	ts.mu.Unlock()
	line.cancelling.Lock()
	defer line.cancelling.Unlock()
	for closed := true; closed; {
		closed = ts.closeLastHole(line)
	}
}

// closeLastHole reports whether there was a hole, and the store took it back.
func (ts *Turns) closeLastHole(line *turnLine) bool {
	ts.mu.Lock()
	var hole *Turn
	for _, t := range line.turns {
		if t.giveBack != nil && (hole == nil || t.end() > hole.end()) {
			hole = t
		}
	}
	if hole == nil {
		ts.mu.Unlock()
		return false
	}
	var behind []*Turn
	end := -hole.shift
	for _, t := range line.turns {
		if t.end() > hole.end() {
			behind, end = append(behind, t), end+t.Length
		}
	}
	ts.mu.Unlock()

	if !hole.giveBack(hole.Receipt + end.Microseconds()) {
		return false
	}
	ts.mu.Lock()
	defer ts.mu.Unlock()
	line.turns = slices.DeleteFunc(line.turns, func(t *Turn) bool { return t == hole })
	for _, t := range behind {
		t.shift += hole.Length
		signal(t.Moved)
	}
	return true
}

// end returns the receipt of t's place now.
func (t *Turn) end() int64 { return t.Receipt - t.shift.Microseconds() }

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
