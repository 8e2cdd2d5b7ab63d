package adaptive

import (
	"math"
	"slices"
)

const (
	// The target latency is tolerance times the baseline, plus droop times the share
	// refused. A replica that refuses more accepts more latency, which keeps replicas level.
	tolerance = 1.2
	droop     = 0.4

	probeCut    = 0.45 // The share of the limit that is left after each step of a probe.
	probePeriod = 15.0 // The least number of seconds between routine probes.
	calmShare   = 0.05 // A share refused that is not worth a limit.
)

// A limit is the state of a controller that is shedding load. It changes once in each
// round, which is a sample of the requests that began under it.
//
// Latency alone cannot tell a queue from slower work. So a probe cuts the limit, round by
// round, until latency is back at the baseline or stops falling.
type limit struct {
	size  float64
	cause Cause

	arrived, started float64 // of late
	lastFull         float64 // when a request last found no room

	round     sample
	roundSize float64
	roundTime float64 // a moving mean
	wasFull   bool    // in this round
	lastRise  float64

	nextProbe float64
	// raised is how far probes have raised the baselines. Each routine probe must show that
	// again, or replicas would take each other's queues for the baseline, ever higher.
	raised float64

	probing    bool
	trusted    bool    // Hardly anything was refused before the probe, so it has met no queue.
	sizeBefore float64 // the probe
	throughput float64 // the highest of the probe, in requests for each baseline
}

func (l *limit) noteFull(now float64) {
	l.wasFull = true
	l.lastFull = now
}

// impose starts a limit, at a little more than the slow routes usually have in flight.
func (c *Controller) impose(cause Cause, now float64) {
	usual := 0.0
	for _, r := range c.slow {
		usual += r.usual
	}
	c.limit = limit{cause: cause, arrived: c.inFlight, lastFull: now}
	c.lastStart = now
	c.probe(1.5*usual+2, now)
	c.limit.sizeBefore = c.inFlight
}

// lift ends the limit.
func (c *Controller) lift(now float64) {
	c.limit = limit{}
	c.lastEnded = nil
	for _, r := range slices.Clone(c.slow) {
		c.setSlow(r, r.samples > 0) // A borrowed baseline ends with the limit.
		r.sample.restart(now, now)
		r.leaving = 0 // The next limit needs new evidence.
	}
}

// steer ends the round if it can, and sets the limit for the next.
func (c *Controller) steer(now float64) {
	l := &c.limit
	if c.inFlight < l.size/2 && now-l.lastFull > max(probePeriod, 12*l.roundTime) {
		c.lift(now) // The traffic has gone, so no round may ever end.
		return
	}
	refused := 1 - l.started/max(l.arrived, 1)
	if !l.probing && now >= l.nextProbe {
		c.probeRoutinely(refused, now)
	}
	s, ok := l.round.read(now)
	if !ok || !s.final {
		return
	}
	rise := s.median
	l.roundTime += (now - l.round.from - l.roundTime) / 4
	l.arrived *= 2.0 / 3
	l.started *= 2.0 / 3
	l.throughput = max(l.throughput, l.size/math.Exp(rise)) // by Little's law
	headroom := math.Inf(1)
	if c.MaxLatency > 0 {
		headroom = math.Log(c.MaxLatency / s.mean)
	}
	switch {
	case s.mostlyLeft:
		// A latency at which clients leave is their deadline, and never a baseline.
		c.probe(l.size, now)
		l.size *= probeCut
	case headroom < 0:
		l.size = min(l.size, c.inFlight+1) * max(math.Exp(headroom), probeCut)
	case l.probing && l.wasFull && math.Abs(rise) > noise && l.lastRise-rise > noise && l.size >= 1.5:
		l.size *= probeCut
	case l.probing:
		rise -= c.endProbe(rise, now)
	case refused < calmShare && rise+l.raised < noise:
		c.lift(now)
		return
	default:
		step := 0.7 * min(math.Log(tolerance+droop*refused)-rise, headroom)
		if step < 0 || l.wasFull {
			l.size = l.size*math.Exp(max(min(step, noise), -noise/2)) + 0.5
		}
	}
	l.lastRise = rise
	c.beginRound(now)
}

// probeRoutinely measures the baseline again, if the limit refuses much or latency is high.
func (c *Controller) probeRoutinely(refused, now float64) {
	l := &c.limit
	l.schedule(now)
	if (!l.wasFull || refused <= calmShare) && l.lastRise+l.raised <= noise {
		return
	}
	size := l.size
	c.probe(probeCut*min(size, c.inFlight), now+hiccup)
	l.sizeBefore, l.throughput = size, size
	l.trusted = refused < calmShare
	l.lastRise = l.raised + noise/3 // Anything higher may be another replica's queue.
	c.shiftBaselines(-l.raised)
}

// probe starts a probe at size, with the requests that begin at from or later.
func (c *Controller) probe(size, from float64) {
	l := &c.limit
	l.probing, l.trusted = true, false
	l.size, l.sizeBefore = size, size
	l.throughput = 0
	l.lastRise = math.Inf(1)
	c.beginRound(from)
}

// endProbe takes the latency that a probe has reached for the baseline, and returns by how much that moves.
func (c *Controller) endProbe(rise, now float64) (shift float64) {
	l := &c.limit
	shift = min(rise, l.lastRise)
	if math.Abs(rise) < 1.5*noise { // It may be chance.
		shift /= 3
	}
	c.shiftBaselines(shift)
	if l.trusted {
		l.raised = 0
	}
	l.size = max(l.size, min(l.sizeBefore, 1.5*l.throughput*math.Exp(shift)))
	l.probing = false
	l.schedule(now)
	return shift
}

func (c *Controller) shiftBaselines(rise float64) {
	c.limit.raised = max(c.limit.raised+rise, 0)
	for _, r := range c.slow {
		r.logBaseline += rise
	}
}

func (c *Controller) beginRound(from float64) {
	l := &c.limit
	l.size = max(l.size, 1)
	l.wasFull = false
	l.roundSize = min(min(l.size, c.inFlight)+1.5*sampleSize, 8*l.size)
	l.round.restart(from, from+hiccup)
}

// schedule puts the next probe at a round time of the clock, so that replicas drain a shared queue together.
func (l *limit) schedule(now float64) {
	period := probePeriod
	for period < 12*l.roundTime {
		period *= 2
	}
	l.nextProbe = period * math.Ceil(now/period+0.25)
}
