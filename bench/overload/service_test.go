package overload

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
)

// A service is a pool of workers, its clients, and what happens to them.
type service struct {
	seed   uint64
	story  string // The story names the main event, such as "surge" or "stall".
	phases []phase

	workers   int
	mean      float64 // This is the mean time that a worker takes.
	work      distribution
	unbounded bool // Nothing ever queues, and workers only scales the traffic.
	sharing   bool // Requests share the workers, as they do a processor, and do not queue.
	replicas  int  // Each replica has a limiter before the one pool. Zero means one.

	costs     []float64 // Each route on the pool has a cost, relative to the others.
	cached    float64   // This share of the traffic is for a route that needs no worker.
	hanging   float64   // This share of the rest hangs for hangTime, and needs no worker.
	hangTime  float64
	hangApart bool // The hanging requests have their own route.

	deadline float64 // A later answer is worth nothing.
	leaves   bool    // Clients cancel their requests at the deadline.
	follows  bool    // Handlers stop when their request is canceled.
	retries  int     // A client that is refused, or cancels, tries again this many times.
	backoff  float64 // This is the mean wait before the first retry. It doubles each time.
	loopers  int     // If positive, there are this many clients, with one request at a time each.

	critical float64 // This share of the requests has a higher priority.
	tenants  bool    // One tenant sends nine requests in ten, and ten others send the rest.
}

// A phase is a stretch of time with one kind of traffic and one state of the pool.
type phase struct {
	name   string
	length float64
	settle float64 // If the phase is not healthy, it is judged from this time on.

	load float64 // The load is a multiple of the service's capacity.
	rise float64 // The load gains this much by the end of the phase.

	workers float64 // This multiplies the service's workers.
	slow    float64 // This multiplies the time that a worker takes.

	// Every gap, burst more requests arrive within spread.
	burst       int
	spread, gap float64
}

// steady returns a phase with a constant load on the service's usual pool.
func steady(load, length float64) phase {
	return phase{load: load, length: length, workers: 1, slow: 1}
}

// capacity returns the requests a second that the usual pool can serve.
func (s *service) capacity() float64 { return float64(s.workers) / s.mean }

// A distribution gives the times that workers take. Its unit does not matter, since
// the times are scaled to the service's mean.
type distribution struct {
	name   string
	humped bool
	draw   func(*rand.Rand) float64
}

// lognormal returns times whose logarithm has the standard deviation sigma.
func lognormal(sigma float64) distribution {
	return distribution{
		name: fmt.Sprintf("lognormal(%.1f)", sigma),
		draw: func(r *rand.Rand) float64 { return math.Exp(sigma * r.NormFloat64()) },
	}
}

// humps returns lognormal times, of which a share is ratio times as long as the rest.
func humps(share, ratio, sigma float64) distribution {
	hump := lognormal(sigma)
	return distribution{
		name:   fmt.Sprintf("humps(%.0f%% %.0fx)", 100*share, ratio),
		humped: true,
		draw: func(r *rand.Rand) float64 {
			if r.Float64() < share {
				return ratio * hump.draw(r)
			}
			return hump.draw(r)
		},
	}
}

// pareto returns times with a heavy tail, which ends at 300 times the shortest.
func pareto(alpha float64) distribution {
	return distribution{
		name: fmt.Sprintf("pareto(%.1f)", alpha),
		draw: func(r *rand.Rand) float64 { return min(math.Pow(1-r.Float64(), -1/alpha), 300) },
	}
}

// uniform returns times that are spread evenly between low and high.
func uniform(low, high float64) distribution {
	return distribution{
		name: "uniform",
		draw: func(r *rand.Rand) float64 { return low + (high-low)*r.Float64() },
	}
}

func (s *service) String() string {
	var b strings.Builder
	say := func(ok bool, format string, args ...any) {
		if ok {
			fmt.Fprintf(&b, format, args...)
		}
	}
	say(true, "seed %d %s, %dx%.0fms %s", s.seed, s.story, s.workers, 1000*s.mean, s.work.name)
	say(s.unbounded, " unbounded")
	say(s.sharing && !s.unbounded, " sharing")
	say(s.replicas > 1, " replicas=%d", s.replicas)
	say(len(s.costs) > 1, " routes=%d", len(s.costs))
	say(s.cached > 0, " cached=%.0f%%", 100*s.cached)
	say(s.hanging > 0, " hang=%.1f%%/%.0fs", 100*s.hanging, s.hangTime)
	say(s.hangApart, "/apart")
	say(s.leaves, " deadline=%.0fx", s.deadline/s.mean)
	say(s.follows, " follows")
	say(s.retries > 0, " retries=%d/%.2fs", s.retries, s.backoff)
	say(s.loopers > 0, " loopers=%d", s.loopers)
	for _, p := range s.phases {
		say(p.name == s.story, " load=%.1f", p.load)
		say(p.name == quietPhase, " quiet=%.0fs", p.length)
		say(p.workers != 1, " workers=%.2fx", p.workers)
		say(p.slow != 1, " slow=%.1f", p.slow)
		say(p.burst > 0, " burst=%d/%.2fs", p.burst, p.spread)
	}
	return b.String()
}
