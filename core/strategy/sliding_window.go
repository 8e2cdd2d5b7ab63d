package strategy

import "slices"

// SlidingWindow holds each charge for Window. Above a limit of slicesPerWindow,
// charges that end in the same slice of the window end together, with the last.
const SlidingWindow Kind = 4

type slidingWindow struct{}

func init() {
	define(SlidingWindow, definition{strategy: slidingWindow{}, name: "sliding_window", code: "sw", adds: true})
}

const slicesPerWindow = 128

// together reports whether charges that end at a and b share an entry.
func together(l *Limit, a, b int64) bool {
	if l.N <= slicesPerWindow {
		return a == b
	}
	slice := (l.Window + slicesPerWindow - 1) / slicesPerWindow
	return a/slice == b/slice
}

// hold holds count until end, or until the last entry's end if that is later.
func hold(s *State, l *Limit, end, count int64) int64 {
	last := s.lastEnd()
	end = max(end, last)
	s.add(end, count, len(s.Log) >= maxLog || len(s.Log) > 0 && together(l, last, end))
	return end
}

func (slidingWindow) turn(s *State, l *Limit, now, cost int64) (wait, blocked int64) {
	s.trim(now)
	over := int64(s.Used) + cost - l.N
	for i := 0; over > 0 && i < len(s.Log); i++ {
		over -= s.Log[i].Count
		wait = s.Log[i].End - now
	}
	return s.reservable(wait, cost)
}

func (slidingWindow) spend(s *State, l *Limit, now, wait int64, op *Op) int64 {
	s.trim(now)
	return hold(s, l, now+wait+l.Window, op.Cost)
}

func (w slidingWindow) draw(s *State, l *Limit, now int64, op *Op) int64 {
	return w.spend(s, l, now, op.Span, op)
}

func (slidingWindow) restore(s *State, l *Limit, now int64, op *Op) int64 {
	s.trim(now)
	end := now + op.Span
	i := s.find(end)
	if i == len(s.Log) {
		return hold(s, l, end, op.Cost)
	}
	return s.insert(i, end, op.Cost, len(s.Log) >= maxLog || together(l, end, s.Log[i].End))
}

func (slidingWindow) refund(s *State, l *Limit, now int64, op *Op) bool {
	s.trim(now)
	i := s.find(op.Receipt)
	if op.Receipt <= now || i == len(s.Log) || !together(l, op.Receipt, s.Log[i].End) {
		return false
	}
	s.take(i, op.Cost)
	if s.Log[i].Count == 0 {
		s.Log = slices.Delete(s.Log, i, i+1)
	}
	return true
}

func (slidingWindow) usage(s *State, l *Limit, now int64) (used, remaining, reset int64) {
	return s.windowUsage(l, now)
}
