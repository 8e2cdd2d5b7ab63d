package overload

import "math"

// The routes on the pool are numbered from zero, and these two come last.
const (
	cachedRoute  = 30
	hangingRoute = 31
	routeCount   = 32
)

// smallTenants is the number of tenants beside the large one, which is tenant 0.
const smallTenants = 10

// An arrival is what a client wants at some time. It is the same in every run of a service.
type arrival struct {
	at      float64
	work    float64 // The handler takes this long if it does not have to wait.
	jitter  float64 // This multiplies the client's backoff.
	route   int
	phase   int
	replica int
	looper  int
	tenant  int

	cached, hangs, critical bool
}

func (a *arrival) needsWorker() bool { return !a.cached && !a.hangs }

// traffic is all the arrivals of a service.
type traffic struct {
	*service
	arrivals []arrival // They are in order of time.

	// These give each phase's starting time and first arrival. A last element marks the end.
	starts []float64
	firsts []int
}

func newTraffic(s *service) *traffic {
	d := newDice(s.seed, arrivalStream)
	const samples = 100_000
	unit := 0.0 // This is the mean work, in the distribution's own unit.
	for i := range samples {
		unit += s.work.draw(d.Rand) * s.costs[i%len(s.costs)] / samples
	}
	t := &traffic{service: s, starts: []float64{0}, firsts: []int{0}}
	for i, p := range s.phases {
		s.drawTimes(d, p, func(at float64) {
			a := s.drawArrival(d, p, unit)
			a.at = t.starts[i] + at
			a.phase = i
			t.arrivals = append(t.arrivals, a)
		})
		t.starts = append(t.starts, t.starts[i]+p.length)
		t.firsts = append(t.firsts, len(t.arrivals))
	}
	clients := newDice(s.seed, clientStream)
	for i := range t.arrivals {
		s.drawClient(clients, &t.arrivals[i])
	}
	return t
}

// end returns the time at which the last phase ends.
func (t *traffic) end() float64 { return t.starts[len(t.phases)] }

// drawTimes calls arrive with the times of a Poisson process whose rate changes in steps.
func (s *service) drawTimes(d dice, p phase, arrive func(at float64)) {
	// The load counts only the requests that need a worker, so the others come on top.
	scale := 1 / (1 - s.cached) / (1 - s.hanging)
	for from := 0.0; from < p.length; {
		rate := (p.load + p.rise*from/p.length) * s.capacity() * scale
		step := 1.0
		if p.burst > 0 {
			step = p.gap - p.spread
			if math.Mod(from+p.spread/2, p.gap) < p.spread {
				rate += float64(p.burst) * scale / p.spread
				step = p.spread
			}
		}
		to := min(from+step, p.length)
		for at := from + d.ExpFloat64()/rate; at < to; at += d.ExpFloat64() / rate {
			arrive(at)
		}
		from = to
	}
}

func (s *service) drawArrival(d dice, p phase, unit float64) arrival {
	var a arrival
	a.route = d.IntN(len(s.costs))
	a.replica = d.IntN(max(s.replicas, 1))
	a.work = s.work.draw(d.Rand) * s.costs[a.route] / unit * s.mean * p.slow
	switch {
	case d.chance(s.cached):
		a.cached = true
		a.route = cachedRoute
		a.work = d.between(0.0002, 0.002)
	case d.chance(s.hanging):
		a.hangs = true
		a.work = s.hangTime
		if s.hangApart {
			a.route = hangingRoute
		}
	}
	return a
}

func (s *service) drawClient(d dice, a *arrival) {
	a.jitter = 0.5 + d.Float64()
	a.looper = d.IntN(max(s.loopers, 1))
	a.critical = d.chance(s.critical)
	if s.tenants && d.chance(0.1) {
		a.tenant = 1 + d.IntN(smallTenants)
	}
}
