package strategy

// FixedWindow counts in a window that opens at the key's first request. The
// log's first entry is that window; any others follow it and hold reservations.
const FixedWindow Kind = 5

type fixedWindow struct{}

func init() {
	define(FixedWindow, definition{strategy: fixedWindow{}, name: "fixed_window", code: "fw", adds: true})
}

func (fixedWindow) turn(s *State, l *Limit, now, cost int64) (wait, blocked int64) {
	s.trim(now)
	n := len(s.Log)
	if n > 0 && s.Log[n-1].Count+cost > l.N {
		wait = s.Log[n-1].End - now
	} else if n > 1 {
		wait = s.Log[n-2].End - now
	}
	return s.reservable(wait, cost)
}

func (fixedWindow) spend(s *State, l *Limit, now, wait int64, op *Op) int64 {
	return fill(s, now, wait, op.Cost, func(start int64) int64 { return start + l.Window })
}

func (w fixedWindow) draw(s *State, l *Limit, now int64, op *Op) int64 {
	return w.spend(s, l, now, 0, op)
}

// fill charges the last window if the turn falls in it, or else opens one.
func fill(s *State, now, wait, cost int64, endOf func(start int64) int64) int64 {
	s.trim(now)
	end := s.lastEnd()
	open := end > now+wait
	if !open {
		end = endOf(now + wait)
	}
	s.add(end, cost, open)
	return s.receipt(end)
}

// receipt names the window that ends at end. It differs after each Reset of a calendar.
func (s *State) receipt(end int64) int64 {
	if end <= s.Until {
		return end - s.At
	}
	return end
}

// skew is how far two stores may differ about the end of one window.
func skew(l *Limit) int64 { return min(l.Window/2, 1_000_000) }

// Each store opens its own windows, so the cost goes to the first that overlaps its own.
func (fixedWindow) restore(s *State, l *Limit, now int64, op *Op) int64 {
	s.trim(now)
	end, reach := now+op.Span, l.Window-skew(l)
	i := s.find(end - reach + 1)
	if i < len(s.Log) && s.Log[i].End >= end+reach {
		return 0 // the next window has begun
	}
	return s.insert(i, end, op.Cost, i < len(s.Log))
}

func (fixedWindow) refund(s *State, _ *Limit, now int64, op *Op) bool {
	s.trim(now)
	i := s.find(op.Receipt)
	if i == len(s.Log) || s.receipt(s.Log[i].End) != op.Receipt {
		return false
	}
	s.take(i, op.Cost)
	// An empty window stays only to mark where the next one starts.
	for len(s.Log) > 0 && s.Log[len(s.Log)-1].Count == 0 {
		s.Log = s.Log[:len(s.Log)-1]
	}
	return true
}

func (fixedWindow) usage(s *State, l *Limit, now int64) (used, remaining, reset int64) {
	return s.windowUsage(l, now)
}
