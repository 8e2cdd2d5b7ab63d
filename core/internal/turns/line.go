package turns

import (
	"slices"
	"time"

	"github.com/sluice/sluice/core/internal/counters"
)

// A line is the turns of one key. Lines.mu guards it.
type line struct {
	key     counters.Key
	turns   []*turn // with holes: those that were given up, and not yet taken back
	waiting int     // the others
	closing bool    // a goroutine is offering holes to the store
	fresh   bool    // there are holes that it has not seen
}

// A turn is one reservation.
type turn struct {
	due     time.Time
	receipt int64         // the store's; for a bucket, a time in microseconds
	length  time.Duration // how long a bucket takes to drain it; 0 for a window
	moved   chan struct{} // signalled when it moves up; buffered

	line    *line
	shift   time.Duration  // how far it has moved up
	hole    *counters.Item // what it had spent, once it is given up
	inDoubt bool           // the store may have taken the hole back, so it must not be offered again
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
		if other.hole != nil {
			return other.left() <= 0
		}
		return other == t
	})
	l.waiting--
	if l.waiting == 0 {
		delete(ls.byKey, l.key)
	}
}
