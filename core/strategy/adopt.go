package strategy

import "slices"

// This file keeps one store's state in step with another's answers. It has no
// twin in Lua, as those only ever flow from Redis to memory.

// Adopt makes s stand for the usage and the ban that another store reported
// in d, so that counting can go on from there. Where d does not say when quota
// returns, it returns late. Unless latest is set, d may be older than what s
// holds, and can only add to it. Slots are not adopted: only their holder
// knows when they are released.
func Adopt(s *State, l *Limit, now int64, d *Decision, latest bool) {
	if latest {
		s.Ban = BanState{}
	}
	if d.Ban > 0 {
		s.Ban.extend(now, d.Ban, d.Paused)
	}
	if l.N == 0 || l.Kind == Concurrency {
		return
	}
	used, _, reset := kinds[l.Kind].usage(s, l, now)
	switch {
	case l.Kind.IsBucket():
		if level := min(float64(d.Used), drained(l, d.Reset)); latest || level > s.level(l, now) {
			s.setLevel(l, now, level)
		}
	case l.Kind != SlidingWindow:
		// Around a window's end, the higher count may be the one that is out of date.
		newer, older := d.Reset > reset+l.Window/2 && reset < skew(l), reset > d.Reset+l.Window/2 && d.Reset < skew(l)
		if latest || newer || !older && d.Used >= used {
			s.Log, s.Used = s.Log[:0], 0
			s.add(now+d.Reset, d.Used, false)
		}
	case d.Used > used:
		hold(s, l, now+d.Reset, d.Used-used)
	case latest:
		s.lower(l, now, d.Used)
	}
}

// lower leaves at most top of the usage, and of that the part that lapses last.
func (s *State) lower(l *Limit, now, top int64) {
	top = max(top, 0)
	switch {
	case l.N == 0 || l.Kind == Concurrency:
	case l.Kind.IsBucket():
		s.setLevel(l, now, min(s.level(l, now), float64(top)))
	default:
		s.trim(now)
		for i := 0; i < len(s.Log) && int64(s.Used) > top; i++ {
			s.take(i, int64(s.Used)-top)
		}
		s.Log = slices.DeleteFunc(s.Log, func(e Entry) bool { return e.Count == 0 })
	}
}

// Forgive takes cost off a window's usage, unless its charge has lapsed at end. It
// stands for a refund whose receipt is another store's, and returns the usage.
func Forgive(s *State, l *Limit, now, cost, end int64) (used int64) {
	if s.trim(now); end > now {
		s.lower(l, now, int64(s.Used)-cost)
	}
	return int64(s.Used)
}

// A Lag says how an answer may differ from what one process has admitted for a key.
// Its costs are upper bounds.
type Lag struct {
	Unknown   int64 // charged here, and the other store had not been told
	Overtaken int64 // charged there, perhaps later, and followed already
	Out       int64 // asked for, perhaps earlier, and not followed yet
	Latest    bool  // no other answer has come since the question
}

// Follow is [Adopt] for d, the answer to this process's own op. It keeps in s
// all that this process has charged, even if the other store lacks some of it.
//
// If that store has allowed op only for lack of those charges, Follow corrects
// the verdict and the wait in d, and the caller must give back what it spent.
func Follow(s *State, l *Limit, op *Op, now int64, d *Decision, lag Lag) {
	if op.Verb == Reset || op.Verb == Unban {
		Apply(s, l, op, now, true, new(Decision))
	}
	var spent int64
	if d.Spent {
		spent = op.Cost
	}
	how, lacks := kinds[l.Kind].strategy, lag.Unknown+lag.Overtaken
	top, verdict, wait := d.Used+lacks, d.Verdict, d.Wait
	switch {
	case verdict != Allowed || lag.Unknown == 0 || l.N == 0:
	case op.Verb.Asks() && d.Remaining+spent < lacks+op.Cost:
		s.lower(l, now, top-spent)
		verdict, wait = Judge(s, l, op, now)
	case op.Verb.Returns() && lag.Latest: // an answer in between may have had the refund already
		used, _, _ := how.usage(s, l, now)
		top = min(top, max(used-op.Cost, d.Used))
	}
	if d.Spent && op.Verb == Draw {
		how.(drawer).draw(s, l, now, op)
	} else if d.Spent {
		how.spend(s, l, now, d.Wait, op)
	}
	s.lower(l, now, top)
	// What is still out will be added when its own answer comes.
	seen := *d
	seen.Used = max(d.Used-lag.Out, min(spent, d.Used))
	Adopt(s, l, now, &seen, lag.Latest && lag.Unknown+lag.Out == 0)
	d.Verdict, d.Wait = verdict, max(d.Wait, wait)
}

// Joins reports whether two charges with the receipts a and b may be restored
// as one, with the later receipt.
func (l *Limit) Joins(a, b int64) bool {
	return a == b || l.Kind.IsBucket() || l.Kind == SlidingWindow && together(l, a, b)
}
