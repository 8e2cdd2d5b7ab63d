package adaptive

import "math"

// isDecisive reports whether the round has shown a long queue already, and so need not go on.
// A controller that sheds has no long queue, and would only be misled by chance.
func (c *Controller) isDecisive(seconds float64) bool {
	r := &c.round
	long := min(r.sum, r.area) >= 2.5*c.baseline*r.count
	if !long || c.phase == shedding || r.count < 2*fewSamples || r.full < mostly*seconds {
		return false
	}
	return c.phase == open || r.count > 0.95*c.recent.throughput*seconds
}

// endRound sets the limit from a round that has lasted so many seconds.
func (c *Controller) endRound(seconds float64) {
	r, before := c.round, float64(c.Limit())
	l, full := load{r.area / seconds, r.count / seconds}, r.full > seconds/2
	if !r.isComplete(seconds) && c.rounds > 0 {
		// A throughput that is too high by chance would make the next cut seem costly, and end the probes.
		l.throughput = min(l.throughput, c.recent.throughput)
	}
	c.round, c.turnover = round{from: c.now}, r.turnover()
	c.rounds++
	c.probes.roundTime += (seconds - c.probes.roundTime) / 4

	switch mean := r.sum / r.count; {
	case r.ceiling > 0 && min(mean, l.latency()) > r.ceiling:
		c.obey(l, r.ceiling)
	case c.phase == probing:
		c.endProbe(l, full, r.abandoned > r.count/2)
	case !full || c.phase == open && r.full < mostly*seconds:
		c.relax(l, seconds, r.full < (1-mostly)*seconds)
	case c.phase == open && mean < slower*c.baseline: // more traffic, and no queue
		c.limit, c.recent = max(c.limit, 2*l.inFlight), l
	default:
		c.shed(l)
	}
	if c.phase != open && !alike(c.limit, before) { // let the change show before measuring it
		c.turnover *= min(c.limit/l.inFlight, 1)
		c.round.from += duration(c.turnover)
	}
}

// alike reports whether a and b are within about 15% of each other.
func alike(a, b float64) bool { return math.Abs(math.Log(a/b)) < 0.15 }

// obey ends a round whose latency was above the caller's ceiling.
func (c *Controller) obey(l load, ceiling float64) {
	c.phase, c.calm, c.recent = shedding, 0, l
	c.probes.lastShed, c.probes.routine = c.now, false
	c.baseline = min(c.baseline, ceiling/shedGain)
	c.limit = l.inFlight * max(probeGain*ceiling/l.latency(), 0.5)
}

// relax ends a round in which slots were often free, or if ample nearly always.
func (c *Controller) relax(l load, seconds float64, ample bool) {
	switch {
	case c.phase == open && !c.measured:
		c.measured = ample && c.calm >= calmRounds && l.inFlight < 1.2*c.recent.inFlight // the start is over
		if c.measured && c.first.until != 0 {
			c.baseline = l.latency()
		}
	case l.latency() < c.baseline:
		c.baseline += min(seconds/memory, 1) * (l.latency() - c.baseline)
	case c.phase == open && l.inFlight < firstLimit/2:
		// With so little in flight, a higher latency is no queue that is building. It may be
		// a few long requests, so no one round counts for much.
		c.baseline *= math.Pow(l.latency()/c.baseline, min(seconds, longRound)/memory)
	}
	c.recent, c.uncut, c.quick = l, load{}, 0
	c.calm++
	if c.calm >= calmRounds {
		c.phase = open
	}
	if c.phase == open {
		c.limit = max(c.limit*math.Exp(-seconds/memory), c.openLimit(l.throughput))
	}
}

// shed ends a round in which slots were mostly taken.
func (c *Controller) shed(l load) {
	c.phase, c.calm, c.probes.lastShed = shedding, 0, c.now
	if alike(l.inFlight, c.recent.inFlight) {
		c.recent = load{(2*c.recent.inFlight + l.inFlight) / 3, (2*c.recent.throughput + l.throughput) / 3}
	} else {
		c.recent = l
	}
	if l.latency() < quicker*c.baseline {
		c.baseline = l.latency()
	}
	target := shedGain*l.throughput*c.baseline + 1
	if target > 0.92*l.inFlight || c.uncut.inFlight < l.inFlight {
		c.uncut = l
	}
	guessed := !c.measured && c.probes.trusted == 0

	switch {
	case l.inFlight < 0.75*c.uncut.inFlight && c.uncut.lost(l) > noQueue:
		// The cuts have only cost throughput, so the work itself has slowed. Take them back.
		c.resume(c.uncut, l, max(c.baseline, c.uncut.latency()/shedGain))
	case guessed || l.latency() > 2*c.baseline && target < 0.75*l.inFlight:
		c.recent = l
		c.startProbe()
	case l.latency() < 1.1*c.baseline: // nothing queues, so there is room for more
		c.quick++
		c.limit = shedGain*l.inFlight + 1
		if c.quick > 1 {
			c.limit = 2 * l.inFlight
		}
	default:
		c.limit, c.quick = max(target, (l.inFlight+target)/2), 0
	}
}
