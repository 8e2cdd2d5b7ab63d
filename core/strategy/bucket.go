package strategy

import "math"

// What the buckets share: a level that drains at N per Window.
//
// Go may fuse a product with a following sum, and Lua never does. Every
// product here is therefore divided or converted before it is added.

// drained returns how much drains in span.
func drained(l *Limit, span int64) float64 {
	return float64(span) * float64(l.N) / float64(l.Window)
}

// tolerance absorbs rounding error. True levels are multiples of 1/Window, so
// half of that admits nothing that exact arithmetic would refuse.
func tolerance(l *Limit) float64 { return 0.5 / float64(l.Window) }

// drainTime returns how long amount takes to drain.
func drainTime(l *Limit, amount float64) int64 {
	span := math.Ceil((amount - tolerance(l)) * float64(l.Window) / float64(l.N))
	switch {
	case span < 0:
		return 0
	case span > MaxSpan:
		return MaxSpan
	}
	return int64(span)
}

// level returns how much is used at now.
func (s *State) level(l *Limit, now int64) float64 {
	if now >= s.Until {
		return 0
	}
	if now <= s.At {
		return s.Used
	}
	if level := s.Used - drained(l, now-s.At); level > 0 {
		return level
	}
	return 0
}

// setLevel records the level, and returns the time at which it has drained.
func (s *State) setLevel(l *Limit, now int64, level float64) int64 {
	s.Used, s.At = level, max(s.At, now)
	end := s.At + drainTime(l, level)
	s.Until = 0
	if fresh := end + int64(s.Heat); fresh > now {
		s.Until = wholeMillisecond(fresh)
	}
	return end
}

// timeTo returns how long until the level is at most target.
func (s *State) timeTo(l *Limit, now, target int64) int64 {
	top := float64(target) + tolerance(l)
	level := s.level(l, now)
	if level <= top {
		return 0
	}
	// The estimate can be a microsecond off, so the test itself corrects it.
	wait := min(max(s.At-now, 0)+drainTime(l, level-float64(target)), s.Until-now)
	if wait > 1 && s.level(l, now+wait-1) <= top {
		return wait - 1
	}
	for step := int64(1); s.level(l, now+wait) > top; step *= 2 {
		wait += step
	}
	return wait
}

// owed returns how much of amount a refund takes off the level. A receipt is
// the time at which its charge has drained, and what has drained is back already.
func (s *State) owed(l *Limit, now int64, op *Op, amount float64) float64 {
	level, left := s.level(l, now), drained(l, max(op.Receipt-now, 0))
	if op.Verb == Cancel && level-left >= 0.5 {
		return 0
	}
	return min(amount, left, level)
}

// bucketUsage is usage for a bucket that holds size.
func (s *State) bucketUsage(l *Limit, now, size int64) (used, remaining, reset int64) {
	level := s.level(l, now)
	used = int64(math.Ceil(level - tolerance(l)))
	return used, min(max(size-used, 0), l.Capacity), min(drainTime(l, level), max(s.Until-now, 0))
}
