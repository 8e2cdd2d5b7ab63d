package replay

import (
	"math"
	"slices"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/strategy"
)

// A meter follows one client's requests, as if none were refused. A gate says
// whether a limit is enough; a meter says which limit would be, in one pass.
type meter interface {
	// add returns a count that this request needs. The greatest that it returns
	// is the least that lets all of them pass. A request that is not kept needs
	// room, and is then refunded.
	add(now int64, kept bool) int64
	// size returns about how many bytes it takes.
	size() int64
	// touch reads the memory that add will. Its result means nothing.
	touch() int64
}

// A scale is the limits that differ from a rule's only in their count.
type scale struct {
	limit    func(count int64) core.Limit
	newMeter func() meter
	// memory is how long after a client's last request its meter is as good as new.
	memory int64
}

// scaleOf returns the scale of a rule whose limit counts requests. Where no
// count of the same strategy can be found, it is that of a sliding window.
func scaleOf(rule *core.Rule, all []core.Rule) scale {
	l := rule.Limit
	window := l.Window().Microseconds()
	sliding := func() meter { return &slidingMeter{window: window} }
	windows := func(endOf func(int64) int64) func() meter {
		return func() meter { return &windowMeter{endOf: endOf} }
	}
	bucket := func(capacity int64, limit func(count, capacity int64) core.Limit) scale {
		share := float64(max(capacity, 1)) / float64(max(l.Count(), 1))
		span := share * float64(window)
		return scale{
			limit:    func(n int64) core.Limit { return limit(n, roundUp(share*float64(n))) },
			newMeter: func() meter { return &bucketMeter{window: float64(window), span: span} },
			memory:   roundUp(min(span, float64(math.MaxInt64/2))),
		}
	}
	switch {
	case l.Strategy() == "token-bucket" && l.WarmUpTime() == 0 && l.BurstSize() == 0:
		return bucket(l.Count(), func(n, _ int64) core.Limit { return core.TokenBucket(n, l.Window()) })
	case l.Strategy() == "token-bucket" && l.WarmUpTime() == 0:
		return bucket(l.BurstSize(), func(n, burst int64) core.Limit { return core.TokenBucket(n, l.Window()).Burst(burst) })
	case l.Strategy() == "leaky-bucket":
		s := bucket(l.QueueSize()+1, func(n, room int64) core.Limit { return core.LeakyBucket(n, l.Window()).Queue(room - 1) })
		if room, wait := s.newMeter, longestWait(rule, all); wait > 0 {
			s.newMeter = func() meter {
				return bothMeters{room(), &bucketMeter{window: float64(window), span: float64(wait.Microseconds()), deadline: true}}
			}
		}
		return s
	case l.Strategy() == "calendar":
		limit := func(n int64) core.Limit {
			if day := l.StartsOn(); day != 0 {
				return core.Calendar(n, l.Period(), l.Zone()).StartDay(day)
			}
			return core.Calendar(n, l.Period(), l.Zone())
		}
		periods := strategy.Limit{Window: window, Zone: l.Zone(), StartDay: l.StartsOn()}
		return scale{limit, windows(periods.Boundary), 2 * window} // daylight saving makes some periods longer
	case l.Strategy() == "fixed-window":
		s := scale{func(n int64) core.Limit { return core.FixedWindow(n, l.Window()) }, sliding, window}
		if rule.ResetOn == nil { // a reset moves the windows, so then any span may be one
			s.newMeter = windows(func(start int64) int64 { return start + window })
		}
		return s
	}
	return scale{func(n int64) core.Limit { return core.SlidingWindow(n, l.Window()) }, sliding, window}
}

// longestWait returns how long a request may queue under the rule, or 0 for no end. Any rule's timeout
// may cut the wait short. It is taken to apply to every request, so a need errs on the high side.
func longestWait(rule *core.Rule, all []core.Rule) time.Duration {
	wait := rule.Wait
	for _, other := range all {
		if other.Timeout > 0 && (wait == 0 || other.Timeout < wait) && (!other.Shadow || other.Name == rule.Name) {
			wait = other.Timeout
		}
	}
	return wait
}

// roundUp does not take an error in the last digits for a fraction.
func roundUp(x float64) int64 { return int64(math.Ceil(x * (1 - 1e-13))) }

// exactUpTo is the count above which [core.SlidingWindow] frees quota a slice
// of the window at a time, and also the number of those slices.
const exactUpTo = 128

// A slidingMeter counts both ways, until the client needs more than exactUpTo.
type slidingMeter struct {
	window  int64
	charges []held // from the first slice that has not ended
	ended   int    // how many of them have ended, counted exactly
	total   int64  // of the others
	most    int64  // that it has needed, counted by slices
	sliced  bool   // it has needed more than exactUpTo, so a slice needs only one charge
}

type held struct{ end, count int64 }

func (m *slidingMeter) add(now int64, kept bool) int64 {
	slice := (m.window + exactUpTo - 1) / exactUpTo
	lingering := m.trim(now, slice)
	need := next(&m.total, kept)
	m.most, m.sliced = max(m.most, need+lingering), m.sliced || need > exactUpTo

	// Even a request that is refunded puts off the end of its slice.
	end, last := now+m.window, len(m.charges)-1
	inSlice := last >= 0 && m.charges[last].end >= end-end%slice
	switch {
	case inSlice && (m.sliced || m.charges[last].end == end || m.charges[last].count == 0):
		m.charges[last].end = end
	case inSlice || kept:
		m.charges = append(m.charges, held{end: end})
	}
	if kept {
		m.charges[len(m.charges)-1].count++
	}
	if m.sliced {
		return m.most
	}
	return need
}

func (m *slidingMeter) size() int64 { return 64 + 16*int64(cap(m.charges)) }

func (m *slidingMeter) touch() int64 {
	if len(m.charges) == 0 {
		return 0
	}
	return m.charges[0].end + m.charges[len(m.charges)/2].end + m.charges[len(m.charges)-1].end
}

// trim ends charges, and returns how many requests have ended in a slice that has not.
func (m *slidingMeter) trim(now, slice int64) (lingering int64) {
	for ; m.ended < len(m.charges) && m.charges[m.ended].end <= now; m.ended++ {
		m.total -= m.charges[m.ended].count
	}
	gone := m.ended
	for ; gone > 0 && m.ended < len(m.charges) && m.charges[gone-1].end/slice == m.charges[m.ended].end/slice; gone-- {
		lingering += m.charges[gone-1].count
	}
	m.charges, m.ended = slices.Delete(m.charges, 0, gone), m.ended-gone
	return lingering
}

// A windowMeter counts in windows that follow each other, as a fixed window and a calendar do.
type windowMeter struct {
	endOf      func(start int64) int64
	end, count int64
}

func (*windowMeter) size() int64 { return 24 }

func (m *windowMeter) touch() int64 { return m.count }

func (m *windowMeter) add(now int64, kept bool) int64 {
	if now >= m.end || m.count == 0 {
		m.end, m.count = m.endOf(now), 0
	}
	return next(&m.count, kept)
}

// next returns one more than count, and raises count to that if the request is kept.
func next(count *int64, kept bool) int64 {
	need := *count + 1
	if kept {
		*count = need
	}
	return need
}

// A bucketMeter finds the rate of a bucket that holds what it refills in span.
//
// On a graph of requests so far against time, that rate is the steepest line
// from an earlier request to this one moved span to the right. Only a corner of
// the lower convex hull can start that line.
type bucketMeter struct {
	window, span float64
	// deadline asks instead that the earlier requests drain in less than span.
	deadline bool
	count    int64
	hull     []point
}

type point struct{ time, count int64 }

func (a point) slope(b point, later float64) float64 {
	return float64(b.count-a.count) / (float64(b.time-a.time) + later)
}

func (m *bucketMeter) size() int64 { return 64 + 16*int64(cap(m.hull)) }

// touch needs a request to have been added.
func (m *bucketMeter) touch() int64 { return m.hull[0].time + m.hull[len(m.hull)-1].time }

func (m *bucketMeter) add(now int64, kept bool) int64 {
	p := point{now, m.count}
	if n := len(m.hull); n == 0 || m.hull[n-1].time < now {
		for ; n >= 2 && m.hull[n-2].slope(m.hull[n-1], 0) >= m.hull[n-1].slope(p, 0); n-- {
		}
		m.hull = append(m.hull[:n], p)
	}
	if need := next(&m.count, kept); !m.deadline {
		p.count = need
	}
	// A corner that the next one beats could only give a rate below one already returned.
	for len(m.hull) > 1 && m.hull[1].slope(p, m.span) >= m.hull[0].slope(p, m.span) {
		m.hull = m.hull[1:]
	}
	rate := m.hull[0].slope(p, m.span) * m.window
	if m.deadline {
		return int64(rate*(1+1e-13)) + 1
	}
	return roundUp(rate)
}

// bothMeters needs what the more demanding of two does.
type bothMeters [2]meter

func (m bothMeters) size() int64 { return 32 + m[0].size() + m[1].size() }

func (m bothMeters) touch() int64 { return m[0].touch() + m[1].touch() }

func (m bothMeters) add(now int64, kept bool) int64 {
	return max(m[0].add(now, kept), m[1].add(now, kept))
}
