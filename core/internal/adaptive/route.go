package adaptive

import (
	"cmp"
	"math"
)

// A Route is what a controller knows of one route. The zero Route is ready.
type Route struct {
	logBaseline float64
	samples     float64 // that have gone into the baseline
	usual       float64 // requests in flight, when nothing queues
	leaving     float64 // the recent share whose clients have left
	answered    bool    // ever
	slow        bool    // Its latency has risen, so the limit binds it.

	inFlight float64
	active   jobList // that have neither ended nor been set aside, oldest first
	sample   sample
	pushback pushback
}

// Baseline returns the route's median latency when nothing queues. Until a whole sample
// has given that, it goes by the requests that have ended, and is 0 if there are none.
func (r *Route) Baseline() float64 {
	if !r.hasBaseline() {
		return r.sample.medianSoFar()
	}
	return math.Exp(r.logBaseline)
}

// hasBaseline reports whether r has a baseline of its own, or is slow by one that it has borrowed.
func (r *Route) hasBaseline() bool { return r.samples > 0 || r.slow }

func byBaseline(a, b *Route) int { return cmp.Compare(a.logBaseline, b.logBaseline) }

// Ceiling returns the limit that the rejections of r's calls have set, or 0.
func (r *Route) Ceiling() float64 { return r.pushback.ceiling }

// isDeserted reports whether most clients leave. A route that has never answered
// may be a long poll, which only its clients end.
func (r *Route) isDeserted() bool { return r.leaving > 0.5 && r.answered }

func (r *Route) noteOutcome(outcome Outcome, now float64) {
	const weight = 1.0 / 64
	r.leaving -= weight * r.leaving
	if outcome == Left {
		r.leaving += weight
	} else {
		r.answered = true
	}
	r.pushback.note(outcome == Rejected, r.inFlight, now)
}

// learn takes in a sample of the route without a limit, and starts the next.
func (r *Route) learn(s reading, slow bool, now float64) {
	switch {
	case r.samples == 0:
		r.logBaseline += s.median
		r.usual = s.peers
		r.samples = 1
	case !slow:
		// The baseline rises only slowly, or a queue that builds would pass for it.
		r.samples++
		r.logBaseline += min(s.median, noise) * max(1/r.samples, min((now-r.sample.from)/60, 1.0/16))
		r.usual = max(0.9*r.usual, s.peers/math.Exp(max(s.median, 0)))
	}
	r.sample.restart(now+hiccup/2, 0)
}

// A pushback follows a service that says itself when it has too many calls. Its
// rejections are quick, so latency never shows them.
type pushback struct {
	share    float64 // of recent calls that were rejected
	ceiling  float64 // on the calls in flight, or 0
	rejected float64 // when a call last was
}

func (p *pushback) room(inFlight float64) float64 {
	if p.ceiling == 0 {
		return math.Inf(1)
	}
	return math.Floor(p.ceiling) - inFlight
}

// note lowers the ceiling by one for a rejection and raises it by an eighth for any
// other answer, so that it settles where one call in nine is rejected.
func (p *pushback) note(rejected bool, inFlight, now float64) {
	const weight, evidence = 1.0 / 32, 0.2
	p.share -= weight * p.share
	if rejected {
		p.share += weight
		p.rejected = now
	}
	switch {
	case rejected && p.ceiling > 0:
		p.ceiling = max(min(p.ceiling-1, inFlight+1), 1)
	case rejected && p.share > evidence:
		p.ceiling = max(inFlight, 1)
	case p.ceiling > 0:
		p.ceiling += 1.0 / 8
	}
}

func (p *pushback) expire(now float64) {
	if p.ceiling > 0 && now-p.rejected > probePeriod {
		*p = pushback{}
	}
}
