package adaptive

import (
	"math"
	"time"
)

const (
	// probePeriod is the least time between routine probes.
	probePeriod = 10 * time.Second
	// clockSkew is how far replicas' clocks may differ, for their probes to overlap.
	clockSkew = 200 * time.Millisecond
	// vigilance is how long after an overload a replica still joins routine probes.
	vigilance = 10 * time.Minute
)

// probes is what a controller remembers of its probes.
type probes struct {
	routine   bool          // the present one is
	roundTime float64       // the seconds that a round has taken of late
	lastShed  time.Duration // when a round last ended in overload

	// A baseline that has been raised may be another replica's queue. It is doubted
	// until several routine probes in a row have left latency as it was.
	trusted  float64
	baseline float64
	steady   int
}

// probeIsDue reports whether the time for a routine probe has come since before.
func (c *Controller) probeIsDue(before time.Duration) bool {
	if c.now/probePeriod == before/probePeriod || c.phase == probing || c.probes.lastShed == 0 {
		return false
	}
	// A slow service probes less often. Doubling keeps it in step with quicker replicas.
	period := probePeriod
	for period.Seconds() < 12*(c.probes.roundTime+c.turnover*min(1, shedGain*c.probes.trusted/c.recent.latency())) {
		period *= 2
	}
	// A replica that refuses nothing may still fill a queue that the others try to drain.
	suspect := c.now-c.probes.lastShed < vigilance && c.recent.latency() > 1.5*c.probes.trusted
	return c.now/period != before/period && (c.phase == shedding && c.calm == 0 || suspect)
}

func (c *Controller) startRoutineProbe() {
	c.startProbe()
	c.probes.routine, c.probes.baseline = true, c.baseline
	c.round = round{from: c.now + clockSkew + duration(c.turnover)}
}

// startProbe lowers the limit to less than has work, but by no more than half.
func (c *Controller) startProbe() {
	n := c.recent.inFlight
	c.phase = probing
	c.limit = max(1, math.Round(max(n/2, min(probeGain*c.recent.throughput*c.baseline, 0.7*n))))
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

	// If the cut has cost no throughput, there is still a queue. There may be one too if
	// it has shortened some queue, and latency is not what the baseline led us to expect.
	shortened := lost < 0.7
	unexpected := latency < 0.8*c.baseline || p.routine && latency > shedGain*p.trusted && p.steady == 0
	if (abandoned || lost < 0.25 || shortened && unexpected) && full && l.inFlight < before.inFlight && c.limit > 1 {
		c.baseline = min(c.baseline, latency)
		c.startProbe()
		return
	}

	baseline := c.baseline
	switch {
	case latency < 0.8*baseline:
		baseline = latency
	case latency < baseline:
		baseline = (baseline + latency) / 2
	case !full:
	case p.routine && !shortened:
		baseline = latency
	case p.routine:
		baseline += (latency - baseline) / 8
	case latency > 1.5*baseline && (c.measured || !shortened):
		if baseline > 1.2*p.trusted {
			baseline = latency / shedGain
		} else {
			baseline = latency
		}
	}
	if p.routine {
		c.measured = true
		p.steady++
	}
	if baseline > 1.2*c.baseline || p.routine && baseline < 0.8*p.baseline {
		p.steady = 0
	}
	if p.steady >= 2 || baseline < p.trusted {
		p.trusted = baseline
	}
	c.resume(before, l, baseline)
}

// resume goes back to shedding, after a cut that has shown the baseline.
func (c *Controller) resume(before, after load, baseline float64) {
	if !c.measured {
		baseline = min(baseline, 2*c.first.mean)
	}
	c.phase, c.baseline, c.uncut, c.quick, c.probes.routine = shedding, baseline, load{}, 0, false
	c.limit = shedGain*max(before.throughput, after.throughput)*baseline + 1
}
