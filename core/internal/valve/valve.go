// Package valve runs an adaptive controller in a live process. It tells the controller
// which requests are at work and how long they take, and turns its limit into a counter
// of slots.
//
// Only work may count, since the controller takes a long latency for a queue. A request
// that waits for its client or for quota is paused, one that has begun to stream gives
// its slot up, and one that has long been overtaken by others is set aside.
package valve

import (
	"container/list"
	"math/bits"
	"sync"
	"time"

	"github.com/sluice/sluice/core/internal/adaptive"
	"github.com/sluice/sluice/core/internal/slots"
	"github.com/sluice/sluice/core/store"
)

const (
	// A request is a straggler once it has taken so many usual latencies, and at least leastStraggle.
	straggleLatencies = 20
	leastStraggle     = time.Second
	// No more than one request in perStraggler is set aside, after a burst of stragglerBurst.
	// More than that are no exceptions, but work that has slowed.
	perStraggler   = 20
	stragglerBurst = 64
)

// A Valve limits one key of one rule. It is safe for concurrent use.
type Valve struct {
	mu         sync.Mutex
	controller *adaptive.Controller
	// The controller's clock is the store's, which it read as epoch at the time origin.
	origin time.Time
	epoch  time.Duration
	now    time.Duration // as of the last advance

	working  list.List     // of *Flight, by when each last began to work
	idle     int64         // slots whose requests are paused or set aside
	usual    time.Duration // a moving mean of latencies, without the stragglers'
	progress time.Duration // when a request last ended
	credit   int           // for setting stragglers aside

	shedUntil    time.Duration // until then, requests up to shedPriority count as being shed
	shedPriority int

	waiting int64          // for a slot
	counter *store.Counter // the last that was made
}

func newValve() *Valve {
	return &Valve{controller: new(adaptive.Controller), credit: perStraggler * stragglerBurst}
}

// lock locks v, and brings its controller up to the present.
func (v *Valve) lock() {
	v.mu.Lock()
	if !v.origin.IsZero() {
		v.now = v.epoch + time.Since(v.origin)
		v.controller.Advance(v.now)
	}
}

// Counter returns most, the counter of the most slots that there may be, with the
// number that there are now.
func (v *Valve) Counter(most *store.Counter) *store.Counter {
	v.lock()
	defer v.mu.Unlock()
	n := min(v.controller.Limit()+v.idle+v.trials(), most.Limit.N)
	if v.counter == nil || v.counter.Limit.N != n {
		counter := *most
		counter.Limit.N, counter.Limit.Capacity = n, n
		v.counter = &counter
	}
	return v.counter
}

// trials returns the slots to add while no request ends, which is one more each time
// that the stall doubles in length. Only a newcomer can show whether the service has
// hung, or its slots are all held by stragglers.
func (v *Valve) trials() int64 {
	oldest := v.working.Front()
	if oldest == nil {
		return 0
	}
	stall := v.now - max(v.progress, oldest.Value.(*Flight).since)
	return int64(bits.Len64(uint64(stall / v.straggle())))
}

func (v *Valve) straggle() time.Duration { return max(straggleLatencies*v.usual, leastStraggle) }

// Queue returns q as it is now for a request of the priority. Once such requests are being
// shed, the newest goes first: its client is the likeliest still to be there.
func (v *Valve) Queue(q slots.Queue, priority int) slots.Queue {
	v.lock()
	defer v.mu.Unlock()
	q.Hurried = v.now < v.shedUntil && priority <= v.shedPriority
	if patience := v.controller.Patience(q.Hurried); q.Patience == 0 || patience < q.Patience {
		q.Patience = patience
	}
	return q
}

// AddWaiting changes the number of requests that wait for a slot.
func (v *Valve) AddWaiting(n int64) {
	v.lock()
	defer v.mu.Unlock()
	v.waiting += n
	v.controller.SetWaiting(v.waiting > 0)
}

// Missed notes that a request of the priority has gone without its slot: it was refused,
// or its own time ran out first.
func (v *Valve) Missed(priority int) {
	v.lock()
	defer v.mu.Unlock()
	if v.now >= v.shedUntil || priority >= v.shedPriority {
		v.shedUntil, v.shedPriority = v.now+time.Second+v.controller.Patience(true), priority
	}
}

// setAsideStragglers stops counting the requests that were stragglers already when
// ended began. Behind a queue, none is overtaken by so much.
func (v *Valve) setAsideStragglers(ended *Flight) {
	v.progress = v.now
	v.usual += (ended.worked - v.usual) / 100
	v.credit = min(v.credit+1, perStraggler*stragglerBurst)
	for v.working.Len() > 0 && v.credit >= perStraggler {
		f := v.working.Front().Value.(*Flight)
		if ended.since-f.since < v.straggle() {
			return
		}
		v.credit -= perStraggler
		f.stop()
		f.aside = true
		f.sample(adaptive.Excused)
	}
}
