package adaptive

import (
	"math"
	"time"
)

const (
	// probePeriod is the least time between routine probes. A service whose rounds are
	// slow has at least roundsPerProbe of them in between.
	probePeriod    = 10 * time.Second
	roundsPerProbe = 12
	// clockSkew is how far replicas' clocks may differ, for their probes to overlap.
	clockSkew = 200 * time.Millisecond
	// vigilance is how long after an overload a replica still joins routine probes.
	vigilance = 10 * time.Minute

	// If a cut has lost less than queueRemains of its size in throughput, there is still a
	// queue. If it has lost more than noQueue, there was none of this replica's making.
	queueRemains = 0.25
	noQueue      = 0.7
)

// probes is what a controller remembers of its probes.
type probes struct {
	routine   bool          // the present one is
	baseline  float64       // before it, if so
	latency   float64       // at the end of the last one
	roundTime float64       // the seconds that a round has taken of late
	lastShed  time.Duration // when a round last ended in overload

	// A baseline that has been raised may be another replica's queue. trusted is the one
	// from before, until two routine probes in a row have left the new one steady. It is 0
	// before the first probe has ended.
	trusted float64
	steady  int
}

// probeIsDue reports whether the time for a routine probe has come since before.
func (c *Controller) probeIsDue(before time.Duration) bool {
	p := &c.probes
	if c.now/probePeriod == before/probePeriod || c.phase == probing || p.lastShed == 0 {
		return false
	}
	// Doubling keeps a slow replica in step with quicker ones. A queue must not put the probe off.
	period, turnover := probePeriod, c.turnover*min(shedGain*p.trusted/c.recent.latency(), 1)
	for period.Seconds() < roundsPerProbe*(p.roundTime+turnover) {
		period *= 2
	}
	// A replica that refuses nothing may still fill a queue that the others try to drain.
	suspect := c.now-p.lastShed < vigilance && p.trusted > 0 && c.recent.latency() > slower*p.trusted
	return c.now/period != before/period && (c.phase == shedding && c.calm == 0 || suspect)
}

func (c *Controller) startRoutineProbe() {
	c.startProbe()
	c.probes.routine, c.probes.baseline = true, c.baseline
	c.round = round{from: c.now + clockSkew + duration(c.turnover)}
}

// startProbe lowers the limit to fewer slots than have work: by enough to measure, and
// by no more than half.
func (c *Controller) startProbe() {
	n := c.recent.inFlight
	c.phase = probing
	c.limit = max(math.Round(min(max(probeGain*c.recent.throughput*c.baseline, 0.5*n), 0.7*n)), 1)
}

// endProbe compares the probe's load with that before it. If the round's requests
// were mostly abandoned, their latency is only their deadline.
func (c *Controller) endProbe(l load, full, abandoned bool) {
	p, before := &c.probes, c.recent
	latency, lost := l.latency(), before.lost(l)
	c.recent = l
	if p.trusted == 0 {
		p.trusted = c.baseline
	}

	// A cut that has shortened a queue may have left some, if latency is not as expected.
	shortened := lost < noQueue
	doubted := !c.measured || p.routine && p.steady == 0
	unexpected := latency < quicker*c.baseline || doubted && latency > shedGain*p.trusted
	if queued := abandoned || lost < queueRemains || shortened && unexpected; queued && full && l.inFlight < before.inFlight && c.limit > 1 {
		c.baseline = min(c.baseline, latency)
		c.startProbe()
		return
	}

	baseline := c.baselineAfter(latency, full, shortened)
	if full && !shortened && alike(latency, p.latency) { // others' queues would not keep so still
		baseline, c.measured = latency, true
	}
	p.latency = latency
	if p.routine {
		c.measured = true
		p.steady++
	}
	if quicker*baseline > c.baseline || p.routine && baseline < quicker*p.baseline {
		p.steady = 0
	}
	if p.steady >= 2 || baseline < p.trusted {
		p.trusted = baseline
	}
	c.resume(before, l, baseline)
}

// baselineAfter returns the baseline after a probe that has ended at the latency. It falls
// readily and rises with care: one that is too high feeds the queue that raises it further.
func (c *Controller) baselineAfter(latency float64, full, shortened bool) float64 {
	b, p := c.baseline, &c.probes
	switch {
	case latency < quicker*b:
		return latency
	case latency < b:
		return (b + latency) / 2
	case !full:
		return b
	case p.routine && shortened:
		return b + (latency-b)/8 // or noise could only ever lower it
	case p.routine: // the others' probes may have missed this one
		return max(min(latency, 1.15*b), latency/shedGain)
	case latency < slower*b:
		return b
	case quicker*b > p.trusted:
		// It has been raised already. Hold the limit where it was, or replicas outbid each other.
		return latency / shedGain
	}
	return latency
}

// resume goes back to shedding, after a cut that has shown the baseline.
func (c *Controller) resume(before, after load, baseline float64) {
	if !c.measured { // replicas that start together see each other's queue
		baseline = min(baseline, 2*max(c.baseline, c.first.mean))
	}
	c.phase, c.baseline, c.uncut, c.quick, c.probes.routine = shedding, baseline, load{}, 0, false
	c.limit = shedGain*max(before.throughput, after.throughput)*baseline + 1
}
