package strategy

// A Verb is what an Op does. The values are shared with the Lua driver.
type Verb uint8

// The verbs.
const (
	// Spend charges Cost if it fits now, or within Span.
	Spend Verb = iota
	// Check answers as Spend would, and changes nothing.
	Check
	// Charge charges Cost even if that leaves a debt. It renews a slot.
	Charge
	// Refund gives back Cost of the charge that Receipt names. Cost charged to
	// a window that has since closed is not returned: it would be credited to
	// the next one. It releases a slot.
	Refund
	// Cancel is Refund for a turn that has not come. A bucket refuses it if it
	// has promised turns past Receipt, since the next would coincide with them.
	Cancel
	// Reset forgets the usage and keeps a ban. A window refunds no earlier charge after it.
	Reset
	// Strike starts the limit's next ban, unless one is running. With a Span, it
	// stands for a ban that began elsewhere and has that long to go.
	Strike
	// Ban bans for Span, unless a longer ban is running.
	Ban
	// Unban lifts a ban and forgets earlier ones.
	Unban
	// Restore is Charge for a cost that was spent earlier, elsewhere, and that
	// lapses there after Span. It goes to the window of that time, if that is still open.
	Restore
	// Pause is Ban for a key that is not at fault: its requests get the verdict
	// Paused. A ban that is running is only made longer.
	Pause
	// Draw charges Cost for use at any time within Span, or until its fixed window ends,
	// if [DrawShare] times as much fits now. For a bucket, Receipt is the longest Span
	// that any draw may have, in which at most half of the capacity may drain.
	Draw
	// Shorten makes a draw lapse Span sooner, once it is known when it was used. In a
	// sliding window it moves Cost of the draw that Receipt names. In a bucket, Receipt is
	// when the level has drained, and it is refused if anything else has changed that time.
	Shorten
)

// DrawShare is the inverse of the largest share of what is left that a Draw takes.
const DrawShare = 8

// Asks reports whether v asks for room, and so can be refused: Spend and Check.
func (v Verb) Asks() bool { return v == Spend || v == Check }

// Amends reports whether v changes what was decided before: it gives cost back,
// forgets usage, or starts or lifts a ban or a pause.
func (v Verb) Amends() bool { return !v.Asks() && v != Charge && v != Restore && v != Draw }

// Returns reports whether v gives back the charge that its Receipt names.
func (v Verb) Returns() bool { return v == Refund || v == Cancel }

// An Op is one operation on one key.
type Op struct {
	Verb    Verb
	Cost    int64 // 0 to MaxCount
	Span    int64 // 0 to MaxSpan
	Receipt int64 // from an earlier Decision; for a slot, its identity, below 2^53
}

// A Verdict is the answer to an Op. The values are shared with the Lua driver.
type Verdict uint8

// The verdicts.
const (
	Unknown Verdict = iota // the store gave no answer
	Allowed
	Refused
	Banned
	Never  // the cost exceeds the limit's capacity
	Paused // nothing passes, or reserves a turn, until the pause ends
)

// A Decision is the result of an Op, and the key's usage after it.
type Decision struct {
	Verdict   Verdict
	Spent     bool  // the cost was charged
	Paused    bool  // Ban is a pause
	Now       int64 // the store's time
	Used      int64 // rounded up
	Remaining int64
	Wait      int64 // until the turn if allowed, or until it would be allowed
	Reset     int64 // until nothing is used
	Ban       int64 // until the ban ends
	Receipt   int64 // names the charge, or the ban that a Spend has started
}

// SetBan makes d a refusal for the ban or the pause that another decision shows. A cost
// that never fits keeps that verdict.
func (d *Decision) SetBan(other *Decision) {
	d.Ban, d.Paused = other.Ban, other.Paused
	d.Remaining = 0
	if d.Verdict == Never {
		return
	}
	d.Verdict = Banned
	if d.Paused {
		d.Verdict = Paused
	}
	d.Wait = max(d.Wait, d.Ban)
}

// Before lets a store decide several spends of one key as a single sum, and still
// answer each. Given d, the decision on the sum, it returns the decision on a spend
// after which last was still to come. The limit's kind must be one that [Kind.Adds].
func (d *Decision) Before(l *Limit, last int64) Decision {
	before := *d
	before.Used, before.Remaining = d.Used-last, d.Remaining+last
	if l.Kind.IsBucket() {
		sooner := int64(float64(last) * float64(l.Window) / float64(l.N))
		before.Reset, before.Receipt = max(d.Reset-sooner, 1), max(d.Receipt-sooner, d.Now+1)
	}
	return before
}

// Judge returns the verdict on a Spend or a Check, and its Decision.Wait.
// It may drop entries that have ended from s, which need not be saved for that.
func Judge(s *State, l *Limit, op *Op, now int64) (Verdict, int64) {
	if l.N == 0 || op.Cost > l.Capacity {
		return Never, 0
	}
	wait, blocked := kinds[l.Kind].turn(s, l, now, op.Cost)
	verdict := Allowed
	if wait > op.Span {
		verdict = Refused
	} else if blocked > 0 {
		verdict, wait = Refused, blocked
	}
	if s.Ban.End > now {
		return s.Ban.verdict(), max(wait, s.Ban.End-now)
	}
	return verdict, wait
}

// Apply does op to s, fills in d, and reports whether s must be saved. A Spend
// charges only if commit is set, so that one refusal can stop a whole batch.
func Apply(s *State, l *Limit, op *Op, now int64, commit bool, d *Decision) (changed bool) {
	how := kinds[l.Kind].strategy
	*d = Decision{Verdict: Allowed, Now: now}
	changed = true
	switch op.Verb {
	case Spend, Check:
		d.Verdict, d.Wait = Judge(s, l, op, now)
		switch {
		case op.Verb == Spend && d.Verdict == Allowed && commit && op.Cost > 0:
			d.Spent, d.Receipt = true, how.spend(s, l, now, d.Wait, op)
		case op.Verb == Spend && d.Verdict == Refused && l.BanOnRefusal:
			s.Ban.strike(l, now, 0)
			d.Verdict, d.Wait, d.Receipt = Banned, max(d.Wait, s.Ban.End-now), s.Ban.End
		default:
			changed = false
		}
	case Charge:
		changed = l.N > 0 && op.Cost > 0 && s.Used+float64(op.Cost) <= maxUsed
		if changed {
			d.Spent, d.Receipt = true, how.spend(s, l, now, 0, op)
		}
	case Restore:
		if l.N > 0 && op.Cost > 0 && op.Span > 0 && s.Used+float64(op.Cost) <= maxUsed {
			d.Receipt = how.restore(s, l, now, op)
		}
		changed = d.Receipt > 0
		d.Spent = changed
	case Draw:
		d.Verdict, _ = Judge(s, l, &Op{Cost: op.Cost * DrawShare}, now)
		how, draws := how.(drawer)
		if changed = draws && d.Verdict == Allowed && op.Cost > 0; changed {
			d.Spent, d.Receipt = true, how.draw(s, l, now, op)
		}
	case Refund, Cancel:
		changed = l.N > 0 && how.refund(s, l, now, op)
		if !changed {
			d.Verdict = Refused
		}
	case Shorten:
		how, shortens := how.(shortener)
		changed = shortens && l.N > 0 && how.shorten(s, l, now, op)
		if !changed {
			d.Verdict = Refused
		}
	case Reset:
		fresh := State{Log: s.Log[:0], Ban: s.Ban}
		if how, ok := how.(voider); ok {
			fresh.At, fresh.Until = how.void(s, l, now)
		}
		*s = fresh
	case Strike:
		s.Ban.strike(l, now, op.Span)
	case Ban, Pause:
		s.Ban.extend(now, op.Span, op.Verb == Pause)
	case Unban:
		s.Ban = BanState{}
	}
	if l.N > 0 {
		d.Used, d.Remaining, d.Reset = how.usage(s, l, now)
	}
	if s.Ban.End > now {
		d.Ban, d.Paused, d.Remaining = s.Ban.End-now, s.Ban.Paused, 0
	}
	return changed
}
