package strategy

import "time"

// Calendar is FixedWindow with windows that end on a zone's boundaries.
const Calendar Kind = 6

type calendar struct{ fixedWindow }

func init() {
	define(Calendar, definition{strategy: calendar{}, name: "calendar", code: "cal", adds: true})
}

func (calendar) spend(s *State, l *Limit, now, wait int64, op *Op) int64 {
	return fill(s, now, wait, op.Cost, l.Boundary)
}

func (c calendar) draw(s *State, l *Limit, now int64, op *Op) int64 { return c.spend(s, l, now, 0, op) }

// The middle of the cost's period names it, even if the clocks differ.
func (calendar) restore(s *State, l *Limit, now int64, op *Op) int64 {
	s.trim(now)
	end := l.Boundary(now + op.Span - l.Window/2)
	if end <= now {
		return 0
	}
	i := s.find(end)
	return s.receipt(s.insert(i, end, op.Cost, i < len(s.Log) && s.Log[i].End == end))
}

// The mark counts the resets of the periods up to until. It wraps round well within the shortest period.
func (calendar) void(s *State, _ *Limit, now int64) (at, until int64) {
	const marks = 1000
	if s.Until > now {
		at, until = s.At, s.Until
	}
	if s.lastEnd() <= now {
		return at, until
	}
	return (at + 1) % marks, max(until, wholeMillisecond(s.lastEnd()))
}

// Boundary returns the end of the calendar period that holds t. A Window of
// more than a week stands for a month.
func (l *Limit) Boundary(t int64) int64 {
	const day = 24 * time.Hour
	period := time.Duration(l.Window) * time.Microsecond
	at := time.UnixMicro(t).In(l.Zone)

	// Work on the wall clock's reading, where all days are alike.
	wall := at.UTC().Add(offset(at))
	next := wall.Truncate(period).Add(period) // the zero time is a Monday
	if period > 7*day {
		next = l.monthStart(wall.Year(), wall.Month())
		if !next.After(wall) {
			next = l.monthStart(wall.Year(), wall.Month()+1)
		}
	}
	// Find the first instant that reads next or later, one offset at a time:
	// daylight saving may skip midnight, or repeat it.
	for {
		end := next.Add(-offset(at))
		if !end.After(at) {
			return at.UnixMicro()
		}
		// Past the last listed change, ZoneBounds may return a bound that is
		// not ahead, at the turn of a leap year.
		_, change := at.ZoneBounds()
		if !change.After(at) || end.Before(change) {
			return end.UnixMicro()
		}
		if period < day && end.Equal(change) {
			return end.UnixMicro() // an hour that is repeated counts twice
		}
		at = change
	}
}

// monthStart returns the wall clock's reading at which a period starts in the
// month: midnight on StartDay, or on the last day of a month that is shorter.
func (l *Limit) monthStart(year int, month time.Month) time.Time {
	last := time.Date(year, month+1, 0, 0, 0, 0, 0, time.UTC).Day()
	return time.Date(year, month, min(max(l.StartDay, 1), last), 0, 0, 0, 0, time.UTC)
}

func offset(t time.Time) time.Duration {
	_, seconds := t.Zone()
	return time.Duration(seconds) * time.Second
}
