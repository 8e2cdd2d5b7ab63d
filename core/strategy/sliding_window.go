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

// hold holds count until end. An entry that it shares ends with the later of the two.
func hold(s *State, l *Limit, end, count int64) int64 {
	i, full := s.find(end), len(s.Log) >= maxLog
	switch {
	case i < len(s.Log) && (full || together(l, end, s.Log[i].End)):
		s.insert(i, end, count, true)
	case i > 0 && (full || together(l, s.Log[i-1].End, end)):
		s.Log[i-1].End = end
		s.insert(i-1, end, count, true)
	default:
		s.insert(i, end, count, false)
	}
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

func (w slidingWindow) shorten(s *State, l *Limit, now int64, op *Op) bool {
	s.trim(now)
	before := s.Used
	if !w.refund(s, l, now, op) {
		return false
	}
	if end, moved := op.Receipt-op.Span, int64(before-s.Used); end > now && moved > 0 {
		hold(s, l, end, moved)
	}
	return true
}

func (slidingWindow) restore(s *State, l *Limit, now int64, op *Op) int64 {
	s.trim(now)
	return hold(s, l, now+op.Span, op.Cost)
}

// The mark is the earliest receipt that a later charge can have.
func (slidingWindow) void(s *State, l *Limit, now int64) (at, until int64) {
	if l.N <= slicesPerWindow || s.lastEnd() <= now {
		return s.At, s.Until
	}
	return now + l.Window, wholeMillisecond(now + l.Window)
}

func (slidingWindow) refund(s *State, l *Limit, now int64, op *Op) bool {
	s.trim(now)
	i := s.find(op.Receipt)
	if op.Receipt <= now || op.Receipt < s.At || i == len(s.Log) || !together(l, op.Receipt, s.Log[i].End) {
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
