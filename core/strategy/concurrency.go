package strategy

import "slices"

// Concurrency holds up to N slots, each leased for Window. A slot is named by
// Op.Receipt, so renewing or releasing it twice does no harm.
const Concurrency Kind = 8

type concurrency struct{}

func init() {
	define(Concurrency, definition{strategy: concurrency{}, name: "concurrency", code: "cc"})
}

// slotRetry is the wait that a refusal suggests: nobody knows when a handler
// will return.
const slotRetry = 1_000_000

func dropLapsed(s *State, now int64) {
	s.trim(now)
	s.Used = float64(len(s.Log))
}

func (concurrency) turn(s *State, l *Limit, now, _ int64) (wait, blocked int64) {
	dropLapsed(s, now)
	if int64(len(s.Log)) >= l.N {
		return slotRetry, slotRetry
	}
	return 0, 0
}

func (c concurrency) spend(s *State, l *Limit, now, _ int64, op *Op) int64 {
	if op.Verb == Charge {
		c.refund(s, l, now, op)
	}
	s.Log = append(s.Log, Entry{max(now+l.Window, s.lastEnd()), op.Receipt})
	s.Used = float64(len(s.Log))
	return op.Receipt
}

// A slot is put back by a Charge, which gives it a whole lease.
func (concurrency) restore(*State, *Limit, int64, *Op) int64 { return 0 }

func (concurrency) refund(s *State, _ *Limit, now int64, op *Op) bool {
	dropLapsed(s, now)
	i := slices.IndexFunc(s.Log, func(e Entry) bool { return e.Count == op.Receipt })
	if i < 0 {
		return false
	}
	s.Log = slices.Delete(s.Log, i, i+1)
	s.Used = float64(len(s.Log))
	return true
}

func (concurrency) usage(s *State, l *Limit, now int64) (used, remaining, reset int64) {
	dropLapsed(s, now)
	return s.windowUsage(l, now)
}
