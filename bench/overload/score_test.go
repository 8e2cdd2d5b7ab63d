package overload

import (
	"math"
	"slices"
)

// A score sums up, for the laws, the requests that were sent in a stretch of time.
type score struct {
	sent, refused float64
	failed        float64 // These had no answer in time, though they do not hang.

	cached, cachedServed float64

	// The other fields count only the requests that need a worker.
	possible float64 // Their work is shorter than the deadline.
	missed   float64 // These were possible, and had no answer in time.
	prompt   float64 // These were possible, and hardly waited.

	goodput          goodput
	latencies, works []float64 // These are of the requests that were served in time.
}

// goodput is what was served in time, in requests and in seconds of work.
type goodput struct{ count, work float64 }

// shareOf compares goodput in requests or in work, whichever is kinder. Where costs vary
// widely, either alone turns on luck, or rewards starving the long requests.
func (g goodput) shareOf(other goodput) float64 {
	return max((g.count+forgiven)/(other.count+forgiven), g.work/(other.work+1e-9))
}

// served reports whether the client had its answer in time.
func (s *service) served(r *request) bool { return r.latency > 0 && r.latency <= s.deadline }

// score sums up the requests that were sent between two times of one phase.
func (t *traffic) score(requests []*request, from, to float64) score {
	var c score
	phase := slices.IndexFunc(t.starts, func(start float64) bool { return start > from }) - 1
	for _, r := range requests {
		// The last requests belong to the next phase as much as to this one.
		straddles := !r.hangs && r.sent+2*(r.work+t.mean) >= to
		if r.sent < from || r.sent >= to || straddles {
			continue
		}
		served := t.served(r)
		c.sent++
		c.refused += oneIf(r.refused)
		// The references run each phase alone, so they lack the retries from an earlier
		// phase. Those may fail with no limiter too, and count only if they are refused.
		c.failed += oneIf(!served && !r.hangs && r.phase == phase)
		c.cached += oneIf(r.cached)
		c.cachedServed += oneIf(r.cached && served)
		if !r.needsWorker() {
			continue
		}
		if r.work < t.deadline {
			c.possible++
			c.missed += oneIf(!served)
			c.prompt += oneIf(served && r.latency <= 1.5*r.work+t.mean*t.phases[r.phase].slow)
		}
		if served {
			c.goodput.count++
			c.goodput.work += r.work
			c.latencies = append(c.latencies, r.latency)
			c.works = append(c.works, r.work)
		}
	}
	return c
}

func oneIf(b bool) float64 {
	if b {
		return 1
	}
	return 0
}

// quantile sorts the values. It returns NaN if there are none.
func quantile(values []float64, q float64) float64 {
	if len(values) == 0 {
		return math.NaN()
	}
	slices.Sort(values)
	return values[int(q*float64(len(values)))]
}

func median(values []float64) float64 { return quantile(values, 0.5) }
