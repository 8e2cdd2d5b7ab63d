// Package adaptive is the controller of an adaptive concurrency limit. It reads no
// clock, takes no lock and has no queue. Times are seconds of the wall clock.
//
// There is no limit until there is evidence of overload, so bursts and idle time cannot
// lower one. The limit then binds only the routes that have slowed, and they share it.
//
// A route's baseline is its median latency when nothing queues. A rise is the natural
// logarithm of a latency over its route's baseline, which makes routes comparable.
package adaptive

import (
	"math"
	"slices"
)

const (
	sampleSize = 16  // The requests that give a route's median.
	noise      = 0.3 // A rise that may be chance.
	hiccup     = 0.2 // The seconds that a pause may last, or replicas' clocks may differ.
	// Slow routes are overloaded once they have this many times their usual number in flight.
	crowding = 8
	// A request is in no queue once later ones have overtaken it by this many latencies.
	straggleLatencies = 20
)

// A Cause is the evidence for a limit.
type Cause string

// The causes.
const (
	Queueing Cause = "queueing" // Latency has doubled, and requests are piling up.
	Leaving  Cause = "leaving"  // Most clients leave, or time out, before their answer.
	TooSlow  Cause = "latency"  // Latency is over MaxLatency.
	Pushback Cause = "pushback" // Another service rejects calls as too many.
)

// A Controller has one limit for all of its slow routes. The zero Controller is ready.
type Controller struct {
	// MaxLatency is the mean latency above which the limit falls, whatever that costs, or 0.
	MaxLatency float64

	slow     []*Route
	inFlight float64 // on the slow routes
	limit    limit   // zero while there is none

	lastStart float64 // on a slow route
	lastEnded *Job    // on a slow route
	nextSweep int     // picks the route to search for stragglers
}

// Limit returns the limit of the slow routes and its cause, or 0 if there is none.
func (c *Controller) Limit() (float64, Cause) { return c.limit.size, c.limit.cause }

// Binds reports whether the limit applies to r.
func (c *Controller) Binds(r *Route) bool { return r.slow && c.limit.size > 0 }

// IsAtRest reports whether r has infinite room, and asking for it would change nothing.
func (c *Controller) IsAtRest(r *Route) bool {
	return c.limit.size == 0 && r.pushback.ceiling == 0 && r.sample.due == 0
}

// Room returns how many more requests may start on r, which is infinite if nothing
// limits it. A request that finds none should wait, and ask again whenever another ends.
func (c *Controller) Room(r *Route, now float64) float64 {
	c.Advance(r, now)
	room := r.pushback.room(r.inFlight)
	if !c.Binds(r) {
		return room
	}
	if c.lastEnded != nil {
		c.nextSweep++
		c.setAsideStragglers(c.slow[c.nextSweep%len(c.slow)], c.lastEnded)
	}
	free := math.Round(c.limit.size - c.inFlight)
	if free < 1 {
		if now-c.lastStart >= straggleLatencies*r.Baseline() {
			// Everything in flight may have hung, and only a newcomer can show that.
			return min(room, 1)
		}
		c.limit.noteFull(now)
	}
	return min(room, free)
}

// Arrive counts a request once, whether it starts, waits or is refused.
func (c *Controller) Arrive(r *Route) {
	if r.slow {
		c.limit.arrived++
	}
}

// Start begins j, which is a zero Job, on r.
func (c *Controller) Start(j *Job, r *Route, now float64) {
	j.route, j.start, j.peers = r, now, r.inFlight
	r.active.push(j)
	c.setCounted(j, true)
	r.sample.add(j, sampleSize)
	if c.Binds(r) {
		c.lastStart = now
		c.limit.started++
		c.limit.round.add(j, c.limit.roundSize)
	}
}

// Pause stops j's clock while it waits for something other than the service.
func (c *Controller) Pause(j *Job, now float64) {
	if j.counted {
		j.pausedAt = now
		c.setCounted(j, false)
	}
}

// Resume starts j's clock again.
func (c *Controller) Resume(j *Job, now float64) {
	if j.pausedAt > 0 && j.end == 0 {
		j.idle += now - j.pausedAt
		j.pausedAt = 0
		c.setCounted(j, j.listed)
	}
}

// End ends j.
func (c *Controller) End(j *Job, now float64, outcome Outcome) {
	c.Resume(j, now)
	r := j.route
	j.end = now
	j.Classify(outcome)
	r.noteOutcome(outcome, now)
	r.active.remove(j)
	if j.counted {
		c.setCounted(j, false)
		c.setAsideStragglers(r, j)
		if r.slow {
			c.lastEnded = j
		}
	}
	c.Advance(r, now)
}

func (c *Controller) setCounted(j *Job, counted bool) {
	if j.counted == counted {
		return
	}
	j.counted = counted
	change := -1.0
	if counted {
		change = 1
	}
	j.route.inFlight += change
	if j.route.slow {
		c.inFlight += change
	}
}

// setAsideStragglers stops counting r's requests that have been overtaken by far. Going by
// age alone would set a whole queue aside.
func (c *Controller) setAsideStragglers(r *Route, overtaker *Job) {
	oldest := r.active.first
	if oldest == nil || !r.hasBaseline() || oldest.start >= overtaker.start {
		return
	}
	before := overtaker.start - straggleLatencies*r.Baseline()*max(overtaker.latency(0)/overtaker.route.Baseline(), 1)
	for j := oldest; j != nil && j.start < before; j = r.active.first {
		r.active.remove(j)
		c.setCounted(j, false)
	}
}

// Advance brings the controller, and what it knows of r, up to now.
func (c *Controller) Advance(r *Route, now float64) {
	r.pushback.expire(now)
	if c.limit.size > 0 {
		c.steer(now)
	}
	if !c.Binds(r) {
		c.watch(r, now)
	}
}

// watch learns from a route that is not limited, and looks for evidence of overload.
func (c *Controller) watch(r *Route, now float64) {
	// In an overload, a new route may never finish the sample that would give its baseline.
	// It borrows the longest of the slow routes', or its requests would pile up unlimited.
	borrows := r.samples == 0 && c.limit.size > 0
	if borrows {
		r.logBaseline = slices.MaxFunc(c.slow, byBaseline).logBaseline
	}
	s, ok := r.sample.read(now)
	if !ok {
		return
	}
	deserted := r.isDeserted()
	tooSlow := s.final && c.MaxLatency > 0 && s.mean > c.MaxLatency
	// Three requests in four must take twice the baseline, so that a tail does not mislead.
	slow := (r.hasBaseline() || borrows) && s.quartile > math.Ln2 || s.final && deserted || tooSlow
	if !slow && !s.final {
		return
	}
	if !borrows || !slow {
		r.learn(s, slow, now)
	}
	joins := slow && !r.slow
	c.setSlow(r, slow)
	switch {
	case joins && c.limit.size > 0:
		c.probe(c.limit.size+min(r.usual, c.limit.size), now)
	case !slow:
	case deserted:
		c.impose(Leaving, now)
	case c.isCrowded():
		c.impose(Queueing, now)
	case tooSlow:
		c.impose(TooSlow, now)
	}
}

func (c *Controller) setSlow(r *Route, slow bool) {
	switch {
	case slow && !r.slow:
		c.slow = append(c.slow, r)
		c.inFlight += r.inFlight
	case !slow && r.slow:
		c.slow = slices.DeleteFunc(c.slow, func(other *Route) bool { return other == r })
		c.inFlight -= r.inFlight
	}
	r.slow = slow
}

// isCrowded reports whether the slow routes have more in flight than a burst or a hiccup explains.
func (c *Controller) isCrowded() bool {
	most := float64(sampleSize)
	for _, r := range c.slow {
		most += r.usual * max(crowding, hiccup/r.Baseline())
	}
	return c.inFlight > most
}
