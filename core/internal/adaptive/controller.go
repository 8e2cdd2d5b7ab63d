// Package adaptive finds how many requests a service should have in flight. It is
// arithmetic on samples: it reads no clock and takes no lock.
//
// A service that completes X requests a second, each of which takes b seconds when
// nothing queues, has work for X·b slots. More only lengthen a queue somewhere behind
// it. The difficulty is b, the baseline, since latency alone cannot tell a queue from
// slower work. Lowering the limit can: behind a queue latency falls, and otherwise
// throughput does. So a controller is in one of three phases:
//
//   - Open: there is no sign of overload, and the limit stays far above X·b.
//   - Shedding: the limit is in use, and is held a little above X·b.
//   - Probing: the limit is lowered for a round, to measure b.
//
// One replica's probe cannot drain a queue that it shares with others. Routine probes
// therefore start at round times of the clock, which makes replicas probe together.
package adaptive

import (
	"math"
	"time"
)

const (
	// firstLimit is the limit at the start, and the least while there is no overload.
	firstLimit = 32

	// The limit, as a multiple of the slots that have work, in each phase.
	openGain  = 5.0
	shedGain  = 1.3
	probeGain = 0.8

	// Latency below quicker or above slower times the baseline is no accident of sampling.
	quicker = 0.8
	slower  = 1.5

	// mostly is the share of a round for which an open limit must be in use to count as full.
	mostly = 0.9
	// calmRounds is how many rounds with free slots end an overload.
	calmRounds = 5
	// memory is how many seconds an open controller takes to forget a peak of
	// throughput, or to believe another latency.
	memory = 60.0
)

type phase uint8

const (
	open phase = iota
	shedding
	probing
)

// A Controller finds the limit of one service. Its times count from the Unix epoch,
// and must not go back. The zero Controller has nothing in flight.
type Controller struct {
	now      time.Duration
	inFlight int64
	waiting  bool

	phase    phase
	limit    float64
	baseline float64 // in seconds; 0 before the first sample
	turnover float64 // of the last round
	rate     float64 // of samples a second, over about the last turnover

	// Until the baseline has been measured, it is guessed from the requests that began
	// before the limit first grew. Later ones may have met a queue.
	measured bool
	first    struct {
		until       time.Duration
		count, mean float64
	}

	round  round
	rounds int  // that have ended
	recent load // of the last few
	uncut  load // before the present run of cuts
	calm   int  // rounds in a row with free slots
	quick  int  // rounds in a row that were full, with no queue behind them

	probes probes
}

// Limit returns how many requests may be in flight, which is at least 1.
func (c *Controller) Limit() int64 {
	if c.phase == open {
		// This follows a surge at once, without waiting for a round to end.
		return int64(max(c.limit, c.openLimit(c.rate)))
	}
	return max(int64(c.limit+0.5), 1)
}

// openLimit leaves room for latency to rise several times over, and for chance.
func (c *Controller) openLimit(throughput float64) float64 {
	slots := openGain * throughput * c.baseline
	return max(slots+2*math.Sqrt(slots), firstLimit)
}

// Baseline returns the mean latency without a queue, or 0 before the first sample.
func (c *Controller) Baseline() time.Duration { return duration(c.baseline) }

// SetWaiting says whether requests wait for a slot. The limit then counts as in use,
// although a busy process may be slow to hand a free slot on.
func (c *Controller) SetWaiting(waiting bool) { c.waiting = waiting }

// Add changes the number of requests in flight, at the time of the last Advance.
func (c *Controller) Add(n int64) {
	c.inFlight += n
	if c.first.until == 0 && c.inFlight > firstLimit {
		c.first.until = c.now
	}
}

// An End is how a request has ended.
type End uint8

// The ends.
const (
	Succeeded End = iota
	Failed
	Abandoned // it has timed out, or its client has left
	Excused   // it has held its slot for something other than work
)

// A Sample is one request that has ended.
type Sample struct {
	Latency time.Duration
	End     End
	// Ceiling is the mean latency that is too high whatever its cause, or 0.
	Ceiling time.Duration
}

// Observe takes a sample, at the time of the last Advance.
func (c *Controller) Observe(s Sample) {
	if s.End != Succeeded && c.baseline == 0 { // measuring starts with the first success
		c.round = round{from: c.now}
		return
	}
	latency, weight := max(s.Latency, time.Microsecond).Seconds(), 1.0
	if s.End == Excused || s.End != Succeeded && latency < c.baseline/2 {
		// This says nothing of how long work takes. It counts as the usual requests, or the
		// part of one, that would have held its slot for as long in this round.
		held := min(latency, max(c.now-c.round.from, time.Microsecond).Seconds())
		latency, weight = c.baseline, held/c.baseline
	}
	if c.now >= c.round.from {
		c.round.add(latency, weight)
		if s.End == Abandoned {
			c.round.abandoned += weight
		}
		if ceiling := s.Ceiling.Seconds(); ceiling > 0 && (c.round.ceiling == 0 || ceiling < c.round.ceiling) {
			c.round.ceiling = ceiling
		}
	}
	if c.rounds == 0 {
		c.turnover = c.round.turnover()
	}
	if first := &c.first; !c.measured && (first.until == 0 || c.now-s.Latency <= first.until) {
		first.count += weight
		first.mean += (latency - first.mean) * weight / first.count
		if c.probes.trusted == 0 {
			c.baseline = first.mean
		}
	}
	c.rate += weight / c.turnover
}

// Advance moves the controller's time to now, which may change the limit.
func (c *Controller) Advance(now time.Duration) {
	if c.now == 0 { // the first
		c.now, c.round.from = now, now
	}
	if now <= c.now {
		return
	}
	if c.rate > 0 {
		c.rate *= math.Exp(-(now - c.now).Seconds() / c.turnover)
	}
	r, limit := &c.round, c.Limit()
	if c.phase != open && c.inFlight > limit && r.count == 0 { // still draining to a lower limit
		r.from = max(r.from, now+duration(c.turnover/2))
	}
	if passed := (now - max(c.now, r.from)).Seconds(); passed > 0 {
		r.area += passed * float64(c.inFlight)
		if c.inFlight >= limit || c.waiting {
			r.full += passed
		}
	}
	before := c.now
	c.now = now
	if c.probeIsDue(before) {
		c.startRoutineProbe()
	} else if seconds := (now - r.from).Seconds(); r.isComplete(seconds) || c.isDecisive(seconds) {
		c.endRound(seconds)
	}
}

func duration(seconds float64) time.Duration { return time.Duration(seconds * float64(time.Second)) }
