package overload

import "math"

// A limiter is told of each request, and answers with the world's admit or refuse, at
// once or later.
type limiter interface {
	enter(*request)
	leave(*request) // The client has gone, while its request waits or runs.
	done(*request)  // The handler has returned.
}

// A request is one attempt at an arrival, in one run.
type request struct {
	*arrival
	limiter limiter
	sent    float64
	latency float64 // It is zero unless the client has had an answer from the handler.
	attempt int     // The first attempt is 0.

	admitted, refused, running, ended, left bool
}

// A world is one run of a service: a clock, the pool, the replicas and the clients.
type world struct {
	*traffic
	now    float64
	timers heap[func()]
	// wait is set for limiters that have goroutines of their own. It returns at the given
	// time, or earlier with something for the world to do.
	wait func(until float64) (now float64, do func())

	limiters []limiter
	requests []*request // They are in the order in which they were sent.
	latest   []*request // This holds the last request of each client that loops.

	size     float64 // The pool has this many workers now.
	slow     float64
	busy     float64
	queue    []*request
	running  heap[*request] // The key is the progress at which the request is done.
	progress float64        // A request that had always run would have done this much work.
}

// run plays the phases from first to last on a pool that starts empty, and goes on
// until the last deadline. It returns the requests that the clients have sent.
func (t *traffic) run(first, last int, newLimiter func(w *world, replica int) limiter) []*request {
	w := &world{traffic: t, now: t.starts[first], slow: 1, latest: make([]*request, t.loopers)}
	for i := first; i <= last; i++ {
		w.timers.push(t.starts[i], func() { w.begin(t.phases[i]) })
	}
	for i := range max(t.replicas, 1) {
		w.limiters = append(w.limiters, newLimiter(w, i))
	}
	w.play(t.arrivals[t.firsts[first]:t.firsts[last+1]], t.starts[last+1]+t.deadline)
	return w.requests
}

// play moves the clock from each event to the next.
func (w *world) play(arrivals []arrival, end float64) {
	expired := 0 // This many requests have reached their deadline.
	for w.now < end {
		speed := min(1, w.size/max(w.busy, 1)) / w.slow
		nextTimer := w.timers.least()
		nextFinish := math.Inf(1)
		if speed > 0 {
			nextFinish = w.now + max(w.running.least()-w.progress, 0)/speed
		}
		nextArrival := math.Inf(1)
		if len(arrivals) > 0 {
			nextArrival = arrivals[0].at
		}
		nextDeadline := math.Inf(1)
		if w.leaves && expired < len(w.requests) {
			nextDeadline = w.requests[expired].sent + w.deadline
		}

		now := min(nextTimer, nextFinish, nextArrival, nextDeadline, end)
		var do func()
		if w.wait != nil {
			now, do = w.wait(now)
		}
		w.progress += speed * (now - w.now)
		w.now = now

		switch {
		case do != nil:
			do()
		case now >= nextTimer:
			w.timers.pop()()
		case now >= nextFinish:
			w.finish(w.running.pop())
		case now >= nextArrival:
			w.arrive(&arrivals[0])
			arrivals = arrivals[1:]
		case now >= nextDeadline:
			w.giveUp(w.requests[expired])
			expired++
		}
	}
}

// after calls f when d has passed.
func (w *world) after(d float64, f func()) { w.timers.push(w.now+d, f) }

// begin puts the pool in the state that the phase asks for.
func (w *world) begin(p phase) {
	w.slow = p.slow
	w.size = math.Round(p.workers * float64(w.workers))
	if w.unbounded {
		w.size *= 1e9
	}
	w.dispatch()
}

// admit starts the request's handler.
func (w *world) admit(r *request) {
	r.admitted = true
	switch {
	case r.left && w.follows:
		w.after(0, func() { w.finish(r) })
	case !r.needsWorker():
		w.after(r.work, func() { w.finish(r) })
	default:
		w.queue = append(w.queue, r)
		w.dispatch()
	}
}

// dispatch gives queued requests to the free workers.
func (w *world) dispatch() {
	for len(w.queue) > 0 && (w.sharing || w.busy < w.size) {
		r := w.queue[0]
		w.queue = w.queue[1:]
		if !r.ended {
			r.running = true
			w.busy++
			w.running.push(w.progress+r.work/w.phases[r.phase].slow, r)
		}
	}
}

// finish ends the request's handler, unless it has ended already.
func (w *world) finish(r *request) {
	if r.ended {
		return
	}
	r.ended = true
	if !r.left {
		r.latency = w.now - r.sent
	}
	if r.running {
		w.busy--
		w.dispatch()
	}
	r.limiter.done(r)
}
