package overload

import (
	"math"
	"slices"
)

// maxCapacity bounds a drawn service's requests a second, and so the time to run it.
const maxCapacity = 1200

// drawService returns the seed's basic service. The order of the draws defines what
// every seed means, so a new feature belongs in [service.extend].
func drawService(seed uint64) *service {
	d := newDice(seed, serviceStream)
	s := &service{seed: seed, costs: []float64{1}}
	s.drawPool(d)
	s.drawRoutes(d)
	slowest := s.drawStory(d)
	s.deadline = 50 * s.mean * slowest
	s.leaves = d.chance(0.8)
	if s.leaves {
		s.deadline = d.between(3, 50) * s.mean * slowest
		s.follows = d.chance(0.5)
	}
	if d.chance(0.2) && s.workers >= 32 {
		s.replicas = 2 + d.IntN(7)
	}
	for i := range s.phases {
		p := &s.phases[i]
		if p.length == 0 { // Make the phase long enough to learn from, and then to measure.
			mean := s.mean * p.slow
			interval := p.slow / p.workers / s.capacity()
			p.settle = max(20, 50*mean, 2*s.deadline, 500*interval*float64(max(s.replicas, 1)))
			p.length = p.settle + max(30, 50*mean, 2000*interval)
		}
	}
	return s
}

func (s *service) drawPool(d dice) {
	s.unbounded = d.chance(0.15)
	s.sharing = d.chance(0.3)
	for s.workers == 0 || s.capacity() > maxCapacity {
		s.workers = int(d.between(4, 1001))
		s.mean = d.between(0.005, 1)
	}
	switch d.IntN(4) {
	case 0:
		s.work = humps(d.between(0.02, 0.3), d.between(10, 200), 0.25)
	case 1:
		s.work = pareto(d.between(1.3, 2.5))
	default:
		s.work = lognormal(d.between(0.1, 1.2))
	}
}

func (s *service) drawRoutes(d dice) {
	if d.chance(0.3) {
		for range 1 + d.IntN(19) {
			s.costs = append(s.costs, d.between(0.2, 5))
		}
	}
	if d.chance(0.3) {
		s.cached = d.between(0.2, 0.7)
	}
	if d.chance(0.2) {
		s.hanging = d.between(0.005, 0.1)
		s.hangTime = d.between(20, 600)
		s.hangApart = d.chance(0.5)
	}
}

// A surge is listed twice, so that it is drawn twice as often.
var stories = []string{"steady", "bursts", "ramp", "spike", "surge", "surge", "cold", "lost", "slower", "latency", "stall"}

// drawStory draws the phases, and returns how much slower the work is in the slowest.
// A phase whose length depends on the deadline is left with a length of zero.
func (s *service) drawStory(d dice) (slowest float64) {
	load := 0.2 + 0.7*d.Float64()
	overload := d.between(1.2, 6)
	s.story = stories[d.IntN(len(stories))]

	before := steady(load, max(30, 60*s.mean, 300/load/s.capacity()))
	before.name = "calm"
	event := steady(load, 0)
	event.name = s.story
	after := steady(load, recovery+before.length)
	after.name = "after"

	switch s.story {
	case "steady":
		event.length = 5 * before.length
		s.phases = []phase{event}
		return 1
	case "bursts":
		s.phases = []phase{s.drawBursts(d, event)}
		return 1
	case "ramp":
		rising := steady(load, d.between(1, 4)*before.length)
		rising.name = "rising"
		rising.settle = rising.length
		event.load = min(overload, 3)
		rising.rise = event.load - load
		s.phases = []phase{before, rising, event, after}
		return 1
	case "cold":
		event.load = overload
		s.phases = []phase{event, after}
		return 1
	case "spike": // A spike is too short to be judged itself.
		event.load = overload
		event.length = d.between(3, 20)
		event.settle = 20
	case "surge":
		event.load = overload
	case "lost":
		event.workers = max(math.Round(float64(s.workers)*load/min(overload, 3)), 2) / float64(s.workers)
	case "slower":
		event.slow = min(overload/load, 6)
	case "latency": // The work takes longer, and the capacity stays.
		event.slow = float64(2 + d.IntN(5))
		event.workers = event.slow
	case "stall":
		event.workers = 0
		event.length = 10
		event.settle = 10
	}
	s.phases = []phase{before, event, after}
	return event.slow
}

// drawBursts turns p into sixty bursts, with little or no traffic between them.
func (s *service) drawBursts(d dice, p phase) phase {
	p.burst = int(d.between(100, 1000))
	s.unbounded = s.unbounded || d.chance(0.5)
	if !s.unbounded {
		p.burst = int(d.between(0.5, 8) * float64(s.workers))
	}
	p.spread = s.mean * d.between(0.01, 5)
	p.gap = max(d.between(10, 120), 30*s.mean)
	p.length = 60 * p.gap
	p.load = 0
	if d.chance(0.3) {
		p.load = min(0.1, 5/s.capacity())
	}
	return p
}

// extend gives a fifth of the services clients that retry, and another fifth clients
// that loop. Independently, it gives three in ten a quiet spell.
func (s *service) extend() {
	d := newDice(s.seed, extensionStream)
	switch d.IntN(5) {
	case 0:
		s.retries = 1 + d.IntN(3)
		s.backoff = d.between(0.02, 2)
	case 1:
		s.loopers = int(d.between(2, 30) * float64(s.workers))
	}
	if d.chance(0.3) {
		s.drawQuietSpell(d)
	}
}

const quietPhase = "quiet"

// drawQuietSpell puts a minute or more of little or no traffic either just before the
// story's event, or just after it. In the second case, three bursts end the quiet.
func (s *service) drawQuietSpell(d dice) {
	quiet := steady(0, max(60, 4*s.deadline)*d.between(1, 30))
	quiet.name = quietPhase
	if d.chance(0.5) {
		quiet.load = 1 / max(d.between(5, 60), 10*s.mean) / s.capacity()
	}
	event := slices.IndexFunc(s.phases, func(p phase) bool { return p.name == s.story })
	if event > 0 && d.chance(1.0/3) {
		s.phases = slices.Insert(s.phases, 1, quiet)
		return
	}
	bursts := steady(quiet.load, 0)
	bursts.name = "waking"
	bursts.burst = int(d.between(0.5, 2) * float64(s.workers))
	if s.unbounded {
		bursts.burst = int(d.between(100, 1000))
	}
	bursts.spread = s.mean * d.between(0.01, 5)
	bursts.gap = max(30, 30*s.mean)
	bursts.length = 3 * bursts.gap
	s.phases = slices.Insert(s.phases, event+1, quiet, bursts)
}
