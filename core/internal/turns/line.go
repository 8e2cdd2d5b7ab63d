package turns

import (
	"slices"
	"sync"
	"time"

	"github.com/sluice/sluice/core/internal/counters"
)

// A line is the turns of one key. Lines.mu guards it.
type line struct {
	key        counters.Key
	turns      []*turn    // with holes: those that were given up, and not yet taken back
	waiting    int        // the others
	cancelling sync.Mutex // each cancellation needs the outcome of the last
}

// A turn is one reservation.
type turn struct {
	due     time.Time
	receipt int64         // the store's; for a bucket, a time in microseconds
	length  time.Duration // how long a bucket takes to drain it; 0 for a window
	moved   chan struct{} // signalled when it moves up; buffered

	line  *line
	shift time.Duration // how far it has moved up
	// giveBack is set once it is a hole.
	giveBack func(receipt int64) bool
}

// end returns the receipt of t's place now.
func (t *turn) end() int64 { return t.receipt - t.shift.Microseconds() }

// left returns how long until t comes.
func (t *turn) left() time.Duration { return time.Until(t.due) - t.shift }

// join puts t in key's line, unless that has no room.
func (ls *Lines) join(key counters.Key, t *turn, room int) bool {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	l := ls.byKey[key]
	if l == nil {
		l = &line{key: key}
		ls.byKey[key] = l
	} else if l.waiting >= room {
		return false
	}
	t.line = l
	l.turns = append(l.turns, t)
	l.waiting++
	return true
}

func (ls *Lines) untilLast(turns []*turn) (left time.Duration) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	for _, t := range turns {
		left = max(left, t.left())
	}
	return left
}

// leave takes t out of its line, once it has come or has been cancelled. A hole
// stays until its time has passed.
func (ls *Lines) leave(t *turn) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	l := t.line
	l.turns = slices.DeleteFunc(l.turns, func(other *turn) bool {
		if other.giveBack != nil {
			return other.left() <= 0
		}
		return other == t
	})
	l.waiting--
	if l.waiting == 0 {
		delete(ls.byKey, l.key)
	}
}

// cancel gives t up. A bucket can only take back its last turn, so the turns
// behind t each move up one, and giveBack is asked to return the last of them.
//
// The store refuses if a turn lies behind that this line does not know: another
// process's, or one that is about to join. t then stays as a hole, and the next
// cancellation offers it again.
func (ls *Lines) cancel(t *turn, giveBack func(receipt int64) bool) {
	if t.length == 0 {
		giveBack(t.receipt)
		return
	}
	ls.mu.Lock()
	t.giveBack = giveBack
	ls.mu.Unlock()
	t.line.cancelling.Lock()
	defer t.line.cancelling.Unlock()
	for closed := true; closed; {
		closed = ls.closeLastHole(t.line)
	}
}

// closeLastHole reports whether there was a hole, and the store took it back.
func (ls *Lines) closeLastHole(l *line) bool {
	ls.mu.Lock()
	var hole *turn
	for _, t := range l.turns {
		if t.giveBack != nil && (hole == nil || t.end() > hole.end()) {
			hole = t
		}
	}
	if hole == nil {
		ls.mu.Unlock()
		return false
	}
	var behind []*turn
	end := -hole.shift
	for _, t := range l.turns {
		if t.end() > hole.end() {
			behind, end = append(behind, t), end+t.length
		}
	}
	ls.mu.Unlock()

	if !hole.giveBack(hole.receipt + end.Microseconds()) {
		return false
	}
	ls.mu.Lock()
	defer ls.mu.Unlock()
	l.turns = slices.DeleteFunc(l.turns, func(t *turn) bool { return t == hole })
	for _, t := range behind {
		t.shift += hole.length
		select {
		case t.moved <- struct{}{}:
		default:
		}
	}
	return true
}
