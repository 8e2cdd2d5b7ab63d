package delay

import (
	"slices"
	"time"

	"github.com/sluice/sluice/core/internal/counters"
)

// A queue is the reservations of one key. Queues.mu guards it.
type queue struct {
	key          counters.Key
	reservations []*reservation // with holes: those that were given up, and not yet taken back
	waiting      int            // the others
	closing      bool           // a goroutine is offering holes to the store
	fresh        bool           // there are holes that it has not seen
}

// A reservation is one reservation.
type reservation struct {
	due     time.Time
	receipt int64         // the store's; for a bucket, a time in microseconds
	length  time.Duration // how long a bucket takes to drain it; 0 for a window
	moved   chan struct{} // signalled when it moves up; buffered

	queue   *queue
	shift   time.Duration  // how far it has moved up
	hole    *counters.Item // what it had spent, once it is given up
	inDoubt bool           // the store may have taken the hole back, so it must not be offered again
}

// end returns the receipt of r's place now.
func (r *reservation) end() int64 { return r.receipt - r.shift.Microseconds() }

// left returns how long until r comes.
func (r *reservation) left() time.Duration { return time.Until(r.due) - r.shift }

// join puts r in key's queue, unless that has no room.
func (qs *Queues) join(key counters.Key, r *reservation, room int) bool {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	q := qs.byKey[key]
	if q == nil {
		q = &queue{key: key}
		qs.byKey[key] = q
	} else if q.waiting >= room {
		return false
	}
	r.queue = q
	q.reservations = append(q.reservations, r)
	q.waiting++
	return true
}

func (qs *Queues) untilLast(reservations []*reservation) (left time.Duration) {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	for _, r := range reservations {
		left = max(left, r.left())
	}
	return left
}

// leave takes r out of its queue, once it has come or has been cancelled. A hole
// stays until its time has passed.
func (qs *Queues) leave(r *reservation) {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	q := r.queue
	q.reservations = slices.DeleteFunc(q.reservations, func(other *reservation) bool {
		if other.hole != nil {
			return other.left() <= 0
		}
		return other == r
	})
	q.waiting--
	if q.waiting == 0 {
		delete(qs.byKey, q.key)
	}
}
