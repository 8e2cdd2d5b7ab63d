// Package strategy is the arithmetic of rate limiting: functions of a key's
// state, a limit, the time and a cost, which change nothing but that state. It
// reads no clock and takes no lock.
//
// Each strategy has a twin of the same name in package luascripts, with
// the same steps in the same order, and the two agree on every decision.
//
// Times are microseconds since the Unix epoch and spans are microseconds,
// because those are exact in Lua's numbers.
//
// Only a store needs this package, and its API may still change.
package strategy

import "time"

// Bounds that keep every count and time exact in a float64.
const (
	// MaxCount is the largest limit and the largest cost.
	MaxCount = 1_000_000_000_000_000
	// MaxSpan is the longest window, ban or wait: ten years.
	MaxSpan = 3660 * 24 * 3600 * 1_000_000

	maxUsed = 8 * MaxCount // debt and reservations stop here
)

// A strategy is one way to count. Only spend, draw, shorten, restore and refund change
// what a state means; the other methods may drop entries that have ended.
type strategy interface {
	// turn returns how long cost must wait. If it cannot even reserve that
	// turn, blocked is how long until it can.
	turn(s *State, l *Limit, now, cost int64) (wait, blocked int64)
	// spend charges op.Cost for a turn that is wait away, fit or not, and
	// returns the receipt that refund needs.
	spend(s *State, l *Limit, now, wait int64, op *Op) (receipt int64)
	// restore charges what is left of op.Cost, which lapses after op.Span, and
	// returns its receipt, or 0 if nothing is left.
	restore(s *State, l *Limit, now int64, op *Op) (receipt int64)
	// refund gives back what is left of the charge that op.Receipt names, up
	// to op.Cost, and reports whether there was any.
	refund(s *State, l *Limit, now int64, op *Op) bool
	// usage returns what is used and left, and how long until nothing is used.
	usage(s *State, l *Limit, now int64) (used, remaining, reset int64)
}

// A drawer is a strategy whose quota can be charged before it is used.
type drawer interface {
	// draw charges op.Cost so that the limit holds whenever within op.Span it is
	// used, and returns a receipt with which a refund keeps that so.
	draw(s *State, l *Limit, now int64, op *Op) (receipt int64)
}

// A shortener is a drawer whose draws are held for longer than their uses would have been.
type shortener interface {
	// shorten does what [Shorten] describes, and reports whether it could.
	shorten(s *State, l *Limit, now int64, op *Op) bool
}

// A voider is a window in which charges from before and after a Reset can share an
// entry, so that a late refund would come off the new usage.
type voider interface {
	// void returns the At and Until that mark the receipts given so far as void.
	void(s *State, l *Limit, now int64) (at, until int64)
}

// Limit holds a strategy's parameters.
type Limit struct {
	Kind     Kind
	N        int64 // per Window; 0 refuses everything
	Window   int64 // a calendar's nominal period; a slot's lease
	Capacity int64 // the largest cost that can ever fit
	Slack    int64 // LeakyBucket, WarmUp: how much may be ahead of a request
	WarmUp   int64 // WarmUp: the time from cold to warm

	Zone     *time.Location // Calendar
	StartDay int            // Calendar: the day on which a month starts; 0 is the first

	Ban, BanMax  int64 // the first ban and the longest
	BanOnRefusal bool  // a refused Spend is a Strike
}

// State is all that is kept of one key. The zero State is a fresh key's.
// [Judge] and [Apply] change Log in place, so a copy needs a Log of its own.
type State struct {
	Used  float64 // a bucket's level at At, or the total of Log
	At    int64   // buckets: when Used was written; windows: the mark of the last Reset
	Until int64   // when At no longer matters, in whole milliseconds
	Heat  float64 // WarmUp: 0 when cold, at most Limit.WarmUp
	Log   []Entry // windows and slots, in order of End
	Ban   BanState
}

// An Entry is a count that is held until End. For a slot, Count is the slot's
// identity instead.
type Entry struct{ End, Count int64 }

// Expires returns the time from which s equals a fresh key's state.
func (s *State) Expires() int64 {
	return max(s.Until, s.lastEnd(), s.Ban.Forget)
}

// wholeMillisecond rounds t up.
func wholeMillisecond(t int64) int64 { return (t + 999) / 1000 * 1000 }
