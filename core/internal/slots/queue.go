package slots

import (
	"container/list"
	"sync"
	"sync/atomic"

	"github.com/sluice/sluice/core/internal/counters"
)

// A waiter is one request's waiter in a queue.
type waiter struct {
	demand *demand
	number int64 // from its arrival; negated if it goes ahead of earlier ones

	wake    chan struct{} // signalled when it is first and a slot may be free, or it is stale
	dropped chan struct{} // closed when a newcomer has pushed it out

	// queues.mu guards these.
	queue   *queue // nil once it has left
	flow    *flow
	element *list.Element
	stale   bool // its limit may have changed
}

func (w *waiter) signal() {
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

// A queue is the requests of one key that wait under equal limits. Requests with
// a higher limit have their own, since they can use a slot that these cannot.
type queue struct {
	*order
	keyQueues *keyQueues
	lane      int64
	woken     *waiter // the first, when it was last told so
}

// A keyQueues is the queues of one key.
type keyQueues struct {
	key    counters.Key
	queues map[int64]*queue // by lane
	// While some waiters are stale nobody takes a slot, or one that moves to another
	// queue could overtake an earlier one that is about to.
	stale int
}

func (k *keyQueues) wakeFirsts() {
	for _, q := range k.queues {
		q.woken = q.first()
		q.woken.signal()
	}
}

// A holder is one tenant of one key.
type holder struct {
	key    counters.Key
	tenant uint64
}

// queues holds the requests that wait. Only the first of a queue asks the store.
type queues struct {
	waiting atomic.Int64 // in all queues, so that the lock is not taken while there are none

	mu     sync.Mutex
	byKey  map[counters.Key]*keyQueues
	held   map[holder]int // slots in this process; no entry is 0
	serial int64          // the last number given out
}

// ahead returns how many requests a newcomer to the item's queue would find waiting.
func (qs *queues) ahead(it *counters.Item, lane int64) int {
	if qs.waiting.Load() == 0 {
		return 0
	}
	qs.mu.Lock()
	defer qs.mu.Unlock()
	k := qs.byKey[it.CounterKey()]
	switch {
	case k == nil:
		return 0
	case k.queues[lane] != nil:
		return k.queues[lane].length
	}
	return k.stale
}

// join returns a waiter in w's queue. If the queue is full, or must not grow, its victim
// leaves. That may be the newcomer, and then join returns nil. The request's arrival is
// set in its first queue, and ranks it in any later one.
func (qs *queues) join(d *demand, arrival *int64, mayGrow bool) *waiter {
	if d.Room == 0 {
		return nil
	}
	w := &waiter{demand: d, wake: make(chan struct{}, 1), dropped: make(chan struct{})}
	qs.mu.Lock()
	defer qs.mu.Unlock()
	if *arrival == 0 {
		qs.serial++
		*arrival = qs.serial
	}
	w.number = *arrival
	if d.NewestFirst {
		w.number = -w.number
	}
	qs.add(w)
	q := w.queue
	if q.length > d.Room || !mayGrow {
		victim := w
		if d.Displaces() {
			victim = q.victim(d.Drop)
		}
		close(victim.dropped)
		qs.remove(victim)
	}
	q.wakeNewFirst() // a slot may have come free since it asked
	if w.queue == nil {
		return nil
	}
	return w
}

func (qs *queues) add(w *waiter) {
	d, key := w.demand, w.demand.CounterKey()
	k := qs.byKey[key]
	if k == nil {
		k = &keyQueues{key: key, queues: map[int64]*queue{}}
		qs.byKey[key] = k
	}
	if k.queues[d.Lane] == nil {
		k.queues[d.Lane] = &queue{order: newOrder(d.Drop), keyQueues: k, lane: d.Lane}
	}
	w.queue = k.queues[d.Lane]
	w.queue.add(w, qs.held[holder{key, d.Tenant}])
	qs.waiting.Add(1)
}

func (qs *queues) remove(w *waiter) {
	q, k := w.queue, w.queue.keyQueues
	q.remove(w)
	w.queue = nil
	qs.waiting.Add(-1)
	if q.length == 0 {
		delete(k.queues, q.lane)
	}
	if len(k.queues) == 0 {
		delete(qs.byKey, k.key)
	}
	k.freshen(w)
}

// freshen notes that p is stale no longer.
func (k *keyQueues) freshen(w *waiter) {
	if w.stale {
		w.stale = false
		k.stale--
		if k.stale == 0 {
			k.wakeFirsts()
		}
	}
}

// wakeNewFirst tells the first of the queue that it is, unless it knows.
func (q *queue) wakeNewFirst() {
	if q.length > 0 && q.first() != q.woken {
		q.woken = q.first()
		q.woken.signal()
	}
}

// leave gives up the waiter, if it is still held. If it has been served, its
// tenant's next turn comes after the others'.
func (qs *queues) leave(w *waiter, served bool) {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	q := w.queue
	if q == nil {
		return
	}
	if served {
		qs.serial++
		w.flow.sequence = qs.serial
		q.fix(w.flow)
	}
	qs.remove(w)
	q.wakeNewFirst()
}

// review moves p to the queue of its demand's present lane, in which it keeps its number.
// It reports whether p is the one of that queue that may ask for a slot.
func (qs *queues) review(w *waiter) (first bool) {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	old := w.queue
	if old == nil {
		return false
	}
	if old.lane != w.demand.Lane {
		qs.remove(w)
		qs.add(w)
		old.wakeNewFirst()
		w.queue.wakeNewFirst()
	}
	w.queue.keyQueues.freshen(w)
	return w.queue.keyQueues.stale == 0 && w.queue.first() == w
}

// markStale has every request that waits ask for its limit again.
func (qs *queues) markStale() {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	for _, k := range qs.byKey {
		k.stale = 0
		for _, q := range k.queues {
			for w := range q.all {
				w.stale = true
				k.stale++
				w.signal()
			}
		}
	}
}

// countHeld adds n to the slots that a tenant holds.
func (qs *queues) countHeld(who holder, n int) {
	if who.tenant == 0 {
		return
	}
	qs.mu.Lock()
	defer qs.mu.Unlock()
	count(qs.held, who, n)
	if k := qs.byKey[who.key]; k != nil {
		for _, q := range k.queues {
			q.setHeld(who.tenant, qs.held[who])
			q.wakeNewFirst()
		}
	}
}

// released tells the first in each of a key's queues that the item has freed a slot.
func (qs *queues) released(it *counters.Item) {
	if qs.waiting.Load() == 0 {
		return
	}
	qs.mu.Lock()
	defer qs.mu.Unlock()
	if k := qs.byKey[it.CounterKey()]; k != nil {
		k.wakeFirsts()
	}
}
