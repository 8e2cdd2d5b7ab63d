package overload

import "fmt"

// A law is something that a limiter must do for any service. A phase is healthy if, with
// no limiter, 99% of its requests are answered in time and 95% hardly wait.
type law string

const (
	harmless law = "HARMLESS" // In a healthy phase, hardly any request is refused or made late.
	useful   law = "USEFUL"   // In any other, goodput is near that of the best fixed limit.
	noWorse  law = "NOWORSE"  // It is also near that with no limiter, or above.
	cacheLaw law = "CACHED"   // A route that needs no worker is still served.
)

var laws = []law{harmless, useful, noWorse, cacheLaw}

// These are the laws' tolerances.
const (
	recovery     = 30.0  // No law applies for this long after a phase that was not healthy.
	mostHarm     = 0.005 // HARMLESS allows this share of the requests to be harmed.
	leastGoodput = 0.85  // USEFUL and NOWORSE ask for this share of the reference's goodput.
	leastHumped  = 0.60  // With two-humped work they ask for less, as a reference can win by starving the long requests.
	leastCached  = 0.95  // CACHED asks for this share of the route's requests.
	forgiven     = 2     // Every law forgives this many requests.
)

// A stretch is the part of a phase that is judged, with the references' results in it.
type stretch struct {
	name      string
	from, to  float64
	healthy   bool
	unlimited score
	bestFixed goodput
}

// stretches runs the references. They run each phase on an empty pool, so that an
// overload ends when its cause does, and each phase has its own best limit.
func (t *traffic) stretches() []stretch {
	var all []stretch
	wasHealthy := true
	for i, p := range t.phases {
		s := stretch{name: p.name, from: t.starts[i], to: t.starts[i+1]}
		unlimited := t.run(i, i, fixedLimit(noLimit, 0))
		whole := t.score(unlimited, s.from, s.to)
		s.healthy = whole.missed <= 0.01*whole.possible && whole.prompt >= 0.95*whole.possible
		if !wasHealthy {
			s.from += recovery
		}
		wasHealthy = s.healthy
		if !s.healthy {
			s.from = max(s.from, t.starts[i]+p.settle)
		}
		if s.from >= s.to {
			continue
		}
		s.unlimited = t.score(unlimited, s.from, s.to)
		if !s.healthy {
			s.bestFixed = t.bestFixed(i, s.from, s.to)
		}
		all = append(all, s)
	}
	return all
}

// bestFixed returns the most goodput that any of several fixed limits gets in phase i.
func (t *traffic) bestFixed(i int, from, to float64) goodput {
	p := t.phases[i]
	var best goodput
	for _, multiple := range []float64{1, 1.25, 1.6, 2.5, 4, 8} {
		requests := t.run(i, i, fixedLimit(multiple*p.workers*float64(t.workers), t.mean*p.slow/2))
		got := t.score(requests, from, to).goodput
		best.count = max(best.count, got.count)
		best.work = max(best.work, got.work)
	}
	return best
}

// A verdict is how a limiter has done on one service.
type verdict struct {
	service  *service
	applied  map[law]bool
	broken   map[law]bool
	breaches []string

	// For each stretch of overload, these hold the goodput over the best fixed limit's,
	// and the median latency over the median work.
	goodputs, latencies []float64
}

// judge applies the laws to the requests of a whole run.
func (t *traffic) judge(requests []*request) verdict {
	v := verdict{service: t.service, applied: map[law]bool{}, broken: map[law]bool{}}
	least := leastGoodput
	if t.work.humped {
		least = leastHumped
	}
	for _, s := range t.stretches() {
		check := func(l law, held bool, share float64) {
			v.applied[l] = true
			if !held {
				v.broken[l] = true
				v.breaches = append(v.breaches, fmt.Sprintf("%s(%s) %.1f%%", l, s.name, 100*share))
			}
		}
		got := t.score(requests, s.from, s.to)
		if s.healthy {
			harm := max(got.refused, got.failed-s.unlimited.failed)
			check(harmless, harm <= mostHarm*got.sent+forgiven, harm/got.sent)
			continue
		}
		ofFixed := got.goodput.shareOf(s.bestFixed)
		check(useful, ofFixed >= least, ofFixed)
		ofUnlimited := got.goodput.shareOf(s.unlimited.goodput)
		check(noWorse, ofUnlimited >= least, ofUnlimited)
		if got.cached > 0 {
			check(cacheLaw, got.cachedServed+forgiven >= leastCached*got.cached, got.cachedServed/got.cached)
		}
		if s.unlimited.missed > 0.1*s.unlimited.possible {
			v.goodputs = append(v.goodputs, ofFixed)
			if len(got.latencies) > 0 {
				v.latencies = append(v.latencies, median(got.latencies)/median(got.works))
			}
		}
	}
	return v
}
