package delay

import (
	"slices"
	"time"

	"github.com/sluice/sluice/core/internal/counters"
)

// A queue holds the reservations of one key. Queues.mu guards it.
type queue struct {
	key counters.Key
	// reservations includes holes: reservations that were given up, and that the store has not yet
	// taken back.
	reservations []*reservation
	// waiting counts the reservations that are not holes.
	waiting int
	// closing is set while a goroutine is offering holes to the store.
	closing bool
	// fresh is set if there are holes that the goroutine has not seen.
	fresh bool
}

// A reservation is quota that the store has set aside for one request at a later time.
type reservation struct {
	due time.Time
	// receipt identifies the reservation to the store. For a bucket it is a time in microseconds.
	receipt int64
	// length is how long a bucket takes to drain the cost. It is 0 for a window.
	length time.Duration
	// moved is a buffered channel that is signalled when the reservation moves up.
	moved chan struct{}

	queue *queue
	// shift is how far the reservation has moved up.
	shift time.Duration
	// hole is nil until the reservation is given up, and then has what was spent.
	hole *counters.Item
	// inDoubt is set if the store may have taken the hole back, so that it must not be offered again.
	inDoubt bool
}

// end returns the receipt for r's present position in the queue.
func (r *reservation) end() int64 { return r.receipt - r.shift.Microseconds() }

// left returns how long it is until r is due.
func (r *reservation) left() time.Duration { return time.Until(r.due) - r.shift }

// join puts r in key's queue, and reports whether the queue had room.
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

// leave takes r out of its queue, once r is due or has been cancelled. A hole stays until its time has
// passed.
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
