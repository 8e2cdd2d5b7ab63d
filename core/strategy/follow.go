package strategy

import "slices"

// This file keeps a local copy of a key in step with a shared store's answers. It has
// no twin in Lua.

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

// Follow updates s, a local copy, for d, the shared store's answer to this process's own op.
// s keeps all that this process has charged, even if the store lacks some of it. stored returns
// a copy of the latest state that the store has shown, on its clock, or nil if it shows none.
//
// If the store has allowed op only for lack of those charges, Follow corrects
// the verdict and the wait in d, and the caller must give back what it spent.
func Follow(s *State, l *Limit, op *Op, now int64, d *Decision, stored func() *State, lag Lag) {
	settled := lag.Unknown+lag.Out == 0
	if settled && l.Kind != Concurrency {
		if exact := stored(); exact != nil {
			exact.shift(l, now-d.Now)
			log := s.Log[:0]
			*s = *exact
			s.Log = log
			s.Log = append(s.Log, exact.Log...)
			return
		}
	}
	verdict, wait := replay(s, l, op, now, d, lag)
	if settled && lag.Latest {
		s.Ban = BanState{}
	}
	if d.Ban > 0 {
		s.Ban.extend(now, d.Ban, d.Paused)
	}
	if l.N > 0 && l.Kind != Concurrency {
		// What is still out will be added when its own answer comes.
		s.catchUp(l, now, d, d.Used-lag.Out, stored)
	}
	d.Verdict, d.Wait = verdict, max(d.Wait, wait)
}

// replay does to s what the store has done, leaves no more in it than the store and this
// process have together, and returns the verdict that allows for both.
func replay(s *State, l *Limit, op *Op, now int64, d *Decision, lag Lag) (verdict Verdict, wait int64) {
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
	return verdict, wait
}

// catchUp raises s to used, a part of the usage in d. Without the stored state, nothing says
// when the difference lapses, so it lapses with the last of the usage.
func (s *State) catchUp(l *Limit, now int64, d *Decision, used int64, stored func() *State) {
	own, _, _ := kinds[l.Kind].usage(s, l, now)
	if own >= used {
		return
	}
	if exact := stored(); exact != nil {
		exact.shift(l, now-d.Now)
		exact.lower(l, now, used)
		s.Raise(l, now, exact)
	} else {
		Apply(s, l, &Op{Verb: Restore, Cost: used - own, Span: d.Reset}, now, true, new(Decision))
	}
}

// shift moves s to a clock that is ahead by offset. The mark of a window's Reset concerns
// only the receipts of the store that made it.
func (s *State) shift(l *Limit, offset int64) {
	if l.Kind.IsBucket() && s.Until > 0 {
		s.At, s.Until = s.At+offset, wholeMillisecond(s.Until+offset)
	} else {
		s.At, s.Until = 0, 0
	}
	for i := range s.Log {
		s.Log[i].End += offset
	}
	if s.Ban.Forget > 0 {
		s.Ban.End, s.Ban.Forget = s.Ban.End+offset, s.Ban.Forget+offset
	}
}

// Joins reports whether two charges with the receipts a and b may be restored
// as one, with the later receipt.
func (l *Limit) Joins(a, b int64) bool {
	return a == b || l.Kind.IsBucket() || l.Kind == SlidingWindow && together(l, a, b)
}
