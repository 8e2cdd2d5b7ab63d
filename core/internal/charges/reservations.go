package charges

import (
	"sync"
	"time"

	"github.com/sluice/sluice/core/internal/counters"
	"github.com/sluice/sluice/core/strategy"
)

const (
	// settleRetry is the wait of a request that reservations keep out. It is a guess, since a
	// reservation may be settled at any time.
	settleRetry = time.Second
	// peerWait bounds how long a refused request waits to learn what concurrent requests have
	// reserved.
	peerWait = 10 * time.Millisecond
)

// Reservations counts the cost that one rule's requests in this process have reserved and
// not yet settled. The zero value is ready, and safe for concurrent use.
type Reservations struct {
	mu    sync.Mutex
	byKey map[counters.Key]*reserved
}

type reserved struct {
	cost int64
	// asking counts the requests that the store has yet to answer.
	asking int
	// decided is closed when asking falls to 0. It is nil unless a request waits for it.
	decided chan struct{}
}

// change applies f to a key's entry. An entry exists only while it counts something.
func (rs *Reservations) change(key counters.Key, f func(*reserved)) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	r := rs.byKey[key]
	if r == nil {
		if rs.byKey == nil {
			rs.byKey = map[counters.Key]*reserved{}
		}
		r = new(reserved)
		rs.byKey[key] = r
	}
	f(r)
	if r.asking == 0 && r.decided != nil {
		close(r.decided)
		r.decided = nil
	}
	if r.asking == 0 && r.cost == 0 {
		delete(rs.byKey, key)
	}
}

// Ask notes that the item is about to go to the store. [Reservations.Answer] must follow.
func (rs *Reservations) Ask(it *counters.Item) {
	rs.change(it.CounterKey(), func(r *reserved) { r.asking++ })
}

// A Reservation is one request's part of a key's reservations. The zero value reserves nothing.
type Reservation struct {
	of   *Reservations
	key  counters.Key
	cost int64
}

// Answer counts what the item has reserved, until the result is released.
func (rs *Reservations) Answer(it *counters.Item) Reservation {
	var held Reservation
	if it.Result.Spent {
		held = Reservation{rs, it.CounterKey(), it.Cost}
	}
	rs.change(it.CounterKey(), func(r *reserved) {
		r.asking--
		r.cost += held.cost
	})
	return held
}

// Release ends the reservation. A second call does nothing.
func (held *Reservation) Release() {
	if held.of != nil {
		held.of.change(held.key, func(r *reserved) { r.cost -= held.cost })
		*held = Reservation{}
	}
}

// CapWait shortens the wait of a refused item that would fit without the reservations.
func (rs *Reservations) CapWait(it *counters.Item) {
	d := &it.Result
	if d.Verdict != strategy.Refused || it.Wait() <= settleRetry {
		return
	}
	excess := max(d.Used+it.Cost-it.Counter.Limit.Capacity, 1)
	var cost int64
	var decided <-chan struct{}
	rs.change(it.CounterKey(), func(r *reserved) {
		if r.cost < excess && r.asking > 0 && r.decided == nil {
			r.decided = make(chan struct{})
		}
		cost = r.cost
		decided = r.decided
	})
	if cost < excess && decided != nil {
		select {
		case <-decided:
		case <-time.After(peerWait):
		}
		rs.change(it.CounterKey(), func(r *reserved) { cost = r.cost })
	}
	if cost >= excess {
		d.Wait = settleRetry.Microseconds()
	}
}
