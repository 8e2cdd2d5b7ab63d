package adaptive

import (
	"math"
	"time"
)

// A round is a span of time over which the work is measured.
type round struct {
	from time.Duration // nothing earlier counts

	area float64 // requests in flight, times seconds
	full float64 // seconds for which the limit was in use

	count, abandoned float64 // of samples, by their weight
	sum, squares     float64 // of their latencies in seconds
	ceiling          float64 // the lowest of their bounds in seconds, or 0
}

// A round needs enough samples to measure throughput to within a few percent,
// but on a slow service makes do with a few after a while.
const (
	fewSamples    = 10
	enoughSamples = 150
	perVariance   = 400 // samples for each unit of the squared coefficient of variation
	longRound     = 3.0 // seconds
)

func (r *round) add(latency, weight float64) {
	r.count += weight
	r.sum += weight * latency
	r.squares += weight * latency * latency
}

// turnover returns the latency of the request in an average slot, which is about
// how long a change of the limit takes to show.
func (r *round) turnover() float64 { return r.squares / r.sum }

// isComplete reports whether the round can end after so many seconds.
func (r *round) isComplete(seconds float64) bool {
	if r.count < fewSamples || r.area == 0 || seconds < r.turnover() {
		return false
	}
	variance := r.squares*r.count/(r.sum*r.sum) - 1
	return r.count >= max(enoughSamples, perVariance*variance) || seconds >= max(longRound, 8*r.turnover())
}

// A load is what one or more rounds have measured.
type load struct {
	inFlight   float64 // on average
	throughput float64 // in requests a second
}

// lost returns the share of a cut from l to after that has come out of throughput:
// 0 behind a queue, where it comes out of latency, and 1 without.
func (l load) lost(after load) float64 {
	return math.Log(l.throughput/after.throughput) / math.Log(l.inFlight/after.inFlight)
}

// latency follows from Little's law. Unlike the samples' mean, it shows requests
// that have yet to end.
func (l load) latency() float64 { return l.inFlight / l.throughput }
