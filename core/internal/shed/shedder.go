// Package shed runs an adaptive controller in a live process. It tells the controller
// which requests are at work and how long they take, and turns its limit into a counter
// of slots.
//
// Only work may count, since the controller takes a long latency for a queue. A request
// that waits for its client or for quota is paused, and one that has begun to stream
// gives its slot up.
package shed

import (
	"sync"
	"time"

	"github.com/sluice/sluice/core/internal/adaptive"
	"github.com/sluice/sluice/core/internal/quota"
	"github.com/sluice/sluice/core/store"
)

const (
	// A request waits out a burst for at least burstWait, or burstLatencies baselines.
	burstWait      = 500 * time.Millisecond
	burstLatencies = 16
	// Once its like are being shed, the queue will not empty, so it waits less, and its
	// client hears of the refusal before giving up.
	shedWait      = 200 * time.Millisecond
	shedLatencies = 2
	// firstWait is for a route of which nothing is known yet.
	firstWait = 3 * time.Second
)

// A shedder limits one key of one rule.
type shedder struct {
	set     *Group
	lastUse uint64 // The set's lock guards this.

	mu         sync.Mutex
	controller adaptive.Controller
	routes     map[quota.Route]*Route // Both locks are held to change it.
	// The controller's clock is the store's, which showed epoch at the time origin.
	origin time.Time
	epoch  float64
	now    float64

	held    int64          // slots, whether or not their requests count towards the limit
	counter *store.Counter // the last that was made

	shedUntil    float64 // Until then, requests up to shedPriority count as being shed.
	shedPriority int

	cause adaptive.Cause // of the shedding that was last reported, or ""
	since time.Time
}

// A Route is one route under one key of a rule. It is safe for concurrent use.
type Route struct {
	shedder *shedder
	name    quota.Route
	number  int64
	state   adaptive.Route
}

// lock locks l, and reads the clock.
func (l *shedder) lock() {
	l.mu.Lock()
	l.readClock()
}

func (l *shedder) readClock() {
	if !l.origin.IsZero() {
		l.now = l.epoch + time.Since(l.origin).Seconds()
	}
}

// unlock unlocks the route's shedder, and reports it if shedding has started or ended.
func (r *Route) unlock() {
	l := r.shedder
	if _, cause := l.controller.Limit(); cause == l.cause && r.state.Ceiling() == 0 || l.cause == adaptive.Pushback && r.state.Ceiling() > 0 {
		l.mu.Unlock()
		return
	}
	l.unlockAndReport()
}

// Slots returns most, the counter of the most slots that there may be, with the number that
// there now are for a request of the route. Requests that have the same lane wait in one queue.
func (r *Route) Slots(most *store.Counter) (_ *store.Counter, lane int64) {
	l := r.shedder
	l.mu.Lock()
	defer r.unlock()
	if l.controller.IsAtRest(&r.state) { // This saves reading the clock.
		return most, most.Limit.N
	}
	l.readClock()
	room := l.controller.Room(&r.state, l.now)
	switch {
	case r.state.Ceiling() > 0:
		lane = -2 - r.number
	case l.controller.Binds(&r.state):
		lane = -1
	default:
		return most, most.Limit.N
	}
	n := min(max(l.held+int64(room), 1), most.Limit.N)
	if l.counter == nil || l.counter.Limit.N != n {
		l.counter = new(*most)
		l.counter.Limit.N, l.counter.Limit.Capacity = n, n
	}
	return l.counter, lane
}

// Queue counts a request that has to wait, and returns q as it is for that request. In
// overload the newest goes first, whose client is the likeliest still to be there. Priorities
// above the last that was shed keep their order, since all of their requests should be served.
func (r *Route) Queue(q quota.Queue, priority int) quota.Queue {
	l := r.shedder
	l.lock()
	defer l.mu.Unlock()
	l.controller.Arrive(&r.state)
	shedding := l.now < l.shedUntil && priority <= l.shedPriority
	q.NewestFirst = shedding || priority <= l.shedPriority && l.controller.Binds(&r.state)
	if longestWait := r.longestWait(shedding); q.LongestWait == 0 || longestWait < q.LongestWait {
		q.LongestWait = longestWait
	}
	return q
}

func (r *Route) longestWait(shedding bool) time.Duration {
	switch baseline := r.baseline(); {
	case shedding:
		return max(shedLatencies*baseline, shedWait)
	case baseline == 0:
		return firstWait
	default:
		return max(burstLatencies*baseline, burstWait)
	}
}

func (r *Route) baseline() time.Duration {
	seconds := max(r.state.Baseline()-adaptive.Jitter, 0)
	return time.Duration(seconds * float64(time.Second)).Round(time.Microsecond)
}

// Missed notes that a request of the priority has gone without its slot: it was refused,
// or its own time ran out first.
func (r *Route) Missed(priority int) {
	r.shedder.lock()
	defer r.shedder.mu.Unlock()
	r.missed(priority)
}

func (r *Route) missed(priority int) {
	if l := r.shedder; l.now >= l.shedUntil || priority >= l.shedPriority {
		l.shedUntil = l.now + (time.Second + r.longestWait(true)).Seconds()
		l.shedPriority = priority
	}
}
