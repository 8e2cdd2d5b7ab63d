package strategy

import "slices"

// This file combines two states of one key. It has no twin in Lua. Slots are left
// to AddSlots, because only their holder knows when they are released.

// Add adds the usage of other to that of s. It leaves the ban alone.
func (s *State) Add(l *Limit, now int64, other *State) {
	if !s.adopt(l, now, other) {
		s.combine(l, now, other, 0, func(own, others float64) float64 { return own + others })
	}
}

// Subtract takes off s what is left of other, a usage that was added to it. It leaves the ban alone.
func (s *State) Subtract(l *Limit, now int64, other *State) {
	s.combine(l, now, other, 0, func(own, others float64) float64 { return max(own-others, 0) })
}

// Raise makes the usage of s at least that of other, now and at any later time. So what
// both have counts once. It leaves the ban alone.
func (s *State) Raise(l *Limit, now int64, other *State) {
	if s.adopt(l, now, other) {
		return
	}
	if l.Kind != SlidingWindow {
		s.combine(l, now, other, skew(l), func(own, others float64) float64 { return max(own, others) })
		return
	}
	// From the last entry back, what is held for at least so long is the greater of two sums.
	var log []Entry
	var own, others, held int64
	for a, b := s.Log, other.Log; len(a)+len(b) > 0; {
		var end int64
		if i, j := len(a)-1, len(b)-1; j < 0 || i >= 0 && a[i].End >= b[j].End {
			end, own, a = a[i].End, own+a[i].Count, a[:i]
		} else {
			end, others, b = b[j].End, others+b[j].Count, b[:j]
		}
		if more := max(own, others) - held; more > 0 && end > now {
			log, held = append(log, Entry{end, more}), held+more
		}
	}
	s.Log, s.Used = s.Log[:0], 0
	for _, e := range slices.Backward(log) {
		hold(s, l, e.End, e.Count)
	}
}

// adopt gives s the very usage of other, and reports true, if s has none. In any case
// a window takes the later mark of a Reset, which decides what can still be refunded.
func (s *State) adopt(l *Limit, now int64, other *State) bool {
	switch {
	case l.Kind == Concurrency:
		return true
	case l.Kind.IsBucket() && s.Until <= now:
		s.Used, s.At, s.Until, s.Heat = other.Used, other.At, other.Until, other.Heat
		return true
	case l.Kind.IsBucket():
		return false
	}
	if other.Until > now && (s.Until <= now || other.At > s.At) {
		s.At, s.Until = other.At, other.Until
	}
	if s.lastEnd() > now {
		return false
	}
	s.Used, s.Log = other.Used, append(s.Log[:0], other.Log...)
	return true
}

// combine sets each amount in s to f of it and of the amount in other that lapses with it.
// Fixed windows are taken for one if they overlap by more than margin.
func (s *State) combine(l *Limit, now int64, other *State, margin int64, f func(own, others float64) float64) {
	switch {
	case l.Kind == Concurrency || l.Kind.IsBucket() && (l.N == 0 || other.Until <= now):
	case l.Kind.IsBucket():
		level := f(s.level(l, now), other.level(l, now))
		s.Heat = min(f(heat(s, l, now), heat(other, l, now)), float64(l.WarmUp))
		s.setLevel(l, now, min(level, maxUsed))
	default:
		s.trim(now)
		for _, e := range other.Log {
			if e.End <= now {
				continue
			}
			i, found := s.match(l, e.End, margin)
			if !found {
				s.insert(i, e.End, 0, false)
			} else if l.Kind != SlidingWindow {
				s.Log[i].End = min(s.Log[i].End, e.End) // the window opened at the first request of either
			}
			own := s.Log[i].Count
			s.insert(i, e.End, int64(min(f(float64(own), float64(e.Count)), maxUsed))-own, true)
		}
		s.Log = slices.DeleteFunc(s.Log, func(e Entry) bool { return e.Count == 0 })
	}
}

// match returns the entry that stands for the same time as one that ends at end, or else the place for that.
func (s *State) match(l *Limit, end, margin int64) (i int, found bool) {
	if l.Kind == SlidingWindow {
		i = s.find(end)
		return i, i < len(s.Log) && together(l, end, s.Log[i].End)
	}
	reach := l.Window - margin
	if l.Kind == Calendar { // its periods are the same everywhere, but not all of one length
		reach = l.Window / 2
	}
	i = s.find(end - reach + 1)
	return i, i < len(s.Log) && s.Log[i].End < end+reach
}

// Raise makes b last at least as long as other, and remember as many strikes.
func (b *BanState) Raise(now int64, other BanState) {
	switch {
	case other.Forget <= now:
	case b.Forget <= now:
		*b = other
	default:
		if other.End > now {
			b.extend(now, other.End-now, other.Paused)
		}
		b.Forget, b.Strikes = max(b.Forget, other.Forget), max(b.Strikes, other.Strikes)
	}
}

// AddSlots puts in s those slots of other that it lacks, and that have not lapsed.
func (s *State) AddSlots(now int64, other *State) {
	held := make(map[int64]bool, len(s.Log))
	dropLapsed(s, now)
	for _, slot := range s.Log {
		held[slot.Count] = true
	}
	for _, slot := range other.Log {
		if !held[slot.Count] {
			s.Log = slices.Insert(s.Log, s.find(slot.End), slot)
		}
	}
	dropLapsed(s, now)
}
