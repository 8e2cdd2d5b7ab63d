package strategy

import "slices"

// Adopt makes s stand for the usage and the ban that another store reported
// in d, so that counting can go on from there. Where d does not say when quota
// returns, it returns late. Unless latest is set, d may be older than what s
// holds, and can only add to it. Slots are not adopted: only their holder
// knows when they are released.
//
// Adopt has no twin in Lua, as it only ever flows from Redis to memory.
func Adopt(s *State, l *Limit, now int64, d *Decision, latest bool) {
	if latest {
		s.Ban = BanState{}
	}
	if d.Ban > 0 {
		s.Ban.extend(now + d.Ban)
	}
	if l.N == 0 || l.Kind == Concurrency {
		return
	}
	used, _, _ := kinds[l.Kind].usage(s, l, now)
	switch {
	case d.Used < used && !latest:
	case l.Kind.IsBucket():
		s.setLevel(l, now, min(float64(d.Used), drained(l, d.Reset)))
	case l.Kind != SlidingWindow:
		s.Log, s.Used = s.Log[:0], 0
		s.add(now+d.Reset, d.Used, false)
	case d.Used > used:
		hold(s, l, now+d.Reset, d.Used-used)
	default:
		for i := range s.Log {
			s.take(i, int64(s.Used)-d.Used)
		}
		s.Log = slices.DeleteFunc(s.Log, func(e Entry) bool { return e.Count == 0 })
	}
}
