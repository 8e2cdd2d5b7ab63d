package slots

import (
	"container/list"
	"sync"
	"sync/atomic"

	"github.com/sluice/sluice/core/internal/counters"
)

// A waiter is one request's entry in a queue.
type waiter struct {
	demand *demand
	// number is the order of arrival. It is negated in a queue that serves the newest first.
	number int64

	// wake is signalled when the waiter is first and a slot may be free, or when the waiter is stale.
	wake chan struct{}
	// dropped is closed when a newcomer has pushed the waiter out.
	dropped chan struct{}

	// queues.mu guards the fields below.
	queue   *queue // The queue is nil once the waiter has left.
	flow    *flow
	element *list.Element
	stale   bool // A stale waiter's limit may have changed.
}

func (w *waiter) signal() {
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

// A queue holds the requests of one key that wait under equal limits. Requests with a higher limit
// have their own queue, since they can use a slot that these requests cannot.
type queue struct {
	*order
	keyQueues *keyQueues
	lane      int64
	// woken is the waiter that was last told that it is first.
	woken *waiter
}

// keyQueues holds the queues of one key.
type keyQueues struct {
	key counters.Key
	// queues has a queue for each lane in which a request waits.
	queues map[int64]*queue
	// stale counts the stale waiters. No slot is taken while there are any, or a waiter that has moved
	// to another queue could overtake an earlier waiter that is about to move.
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

// queues holds all the requests that wait for slots. Only the first waiter of a queue asks the store.
type queues struct {
	// waiting counts the waiters of all queues, so that the lock is not taken while there are none.
	waiting atomic.Int64

	mu    sync.Mutex
	byKey map[counters.Key]*keyQueues
	// held counts the slots that each tenant holds in this process. No entry is 0.
	held map[holder]int
	// serial is the last number that was given to a waiter or a flow.
	serial int64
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

// join adds a waiter to d's queue and returns it. If the queue is full, or must not grow, a victim
// leaves. If the victim is the newcomer, join returns nil. A request's arrival is set in its first
// queue, and ranks the request in any later queue.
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
	q.wakeNewFirst() // A slot may have come free since the request asked.
	if w.queue == nil {
		return nil
	}
	return w
}

func (qs *queues) add(w *waiter) {
	d := w.demand
	key := d.CounterKey()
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
	q := w.queue
	k := q.keyQueues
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

// freshen notes that w is no longer stale.
func (k *keyQueues) freshen(w *waiter) {
	if w.stale {
		w.stale = false
		k.stale--
		if k.stale == 0 {
			k.wakeFirsts()
		}
	}
}

// wakeNewFirst wakes the first waiter of the queue, unless that waiter knows already that it is first.
func (q *queue) wakeNewFirst() {
	if q.length > 0 && q.first() != q.woken {
		q.woken = q.first()
		q.woken.signal()
	}
}

// leave takes w out of its queue, if it is still there. If w has been served, its tenant goes behind
// the other tenants.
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

// review moves w to the queue of its demand's present lane, where w keeps its number. It reports
// whether w may now ask for a slot.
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

// markStale makes every waiter ask for its limit again.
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

// released tells the first waiter in each of a key's queues that the item has freed a slot.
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
