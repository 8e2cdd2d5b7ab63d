package overload

import (
	"flag"
	"testing"
)

var seed = flag.Uint64("seed", 1, "the `seed` of the traffic, in the services that are not drawn at random")

const (
	minute = 60.0
	ms     = 0.001
)

// pool returns a service with one route. Its clients wait a second, or more if the
// service is slow, and do not retry. Its workers finish what a client has left.
func pool(workers int, mean float64, phases ...phase) *service {
	return &service{
		seed:     *seed,
		workers:  workers,
		mean:     mean,
		work:     lognormal(0.6),
		costs:    []float64{1},
		deadline: max(1, 20*mean),
		phases:   phases,
	}
}

// surge returns a pool that has half a minute at half load, and then the load for so long.
func surge(load, length float64, workers int, mean float64) *service {
	return pool(workers, mean, steady(0.5, minute/2), steady(load, length))
}

// A result is what came of the measured part of a run. Shares are in percent.
type result struct {
	goodput  float64 // This is what the pool served in time, as a share of its capacity.
	latency  float64 // This is the median of those, as a multiple of that without load.
	refused  float64
	late     float64 // This share had neither an answer nor a refusal before its client left.
	favoured float64 // This share of the critical or small tenants' requests was served in time.
	cached   float64 // This share of the cached route's requests was served in time.
}

// simulate runs the service behind the limiter, and measures the last so many seconds.
func (s *service) simulate(t *testing.T, who contestant, measured float64) result {
	traffic := newTraffic(s)
	return traffic.measure(traffic.runBehind(t, who), measured)
}

// measure sums up the last so many seconds of a run. Goodput and latency are of the
// answers in that time, and the other shares are of the requests sent in it.
func (t *traffic) measure(requests []*request, measured float64) result {
	to := t.end()
	from := to - measured
	var sent, refused, late, favoured, favouredServed, cached, cachedServed float64
	var latencies, works []float64
	for _, r := range requests {
		served := t.served(r)
		answered := r.sent + r.latency
		if served && r.needsWorker() && answered >= from && answered < to {
			latencies = append(latencies, r.latency)
		}
		if r.sent < from {
			continue
		}
		sent++
		refused += oneIf(r.refused)
		late += oneIf(r.left)
		if r.needsWorker() {
			works = append(works, r.work)
		}
		if r.critical || r.tenant > 0 {
			favoured++
			favouredServed += oneIf(served)
		}
		if r.cached {
			cached++
			cachedServed += oneIf(served)
		}
	}
	last := t.phases[len(t.phases)-1]
	capacity := t.capacity() * last.workers / last.slow
	return result{
		goodput:  100 * float64(len(latencies)) / (capacity * measured),
		latency:  median(latencies) / median(works),
		refused:  100 * refused / sent,
		late:     100 * late / sent,
		favoured: 100 * favouredServed / favoured,
		cached:   100 * cachedServed / cached,
	}
}
