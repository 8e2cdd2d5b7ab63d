package strategy

// TokenBucket admits a cost while the level stays within Capacity.
const TokenBucket Kind = 1

type tokenBucket struct{}

func init() {
	define(TokenBucket, definition{strategy: tokenBucket{}, name: "token_bucket", code: "tb", bucket: true, adds: true})
}

func (tokenBucket) turn(s *State, l *Limit, now, cost int64) (wait, blocked int64) {
	if s.Used <= float64(l.Capacity-cost) { // it fits, however little has drained
		return 0, 0
	}
	wait = s.timeTo(l, now, l.Capacity-cost)
	if s.Used+float64(cost) > maxUsed {
		return wait, wait
	}
	return wait, 0
}

func (tokenBucket) spend(s *State, l *Limit, now, _ int64, op *Op) int64 {
	return s.setLevel(l, now, s.level(l, now)+float64(op.Cost))
}

// The cost lies on top of what drains in the span, so it drains only afterwards. A later
// draw may lie on it in turn, so a refund leaves what drains in the longest span.
func (tokenBucket) draw(s *State, l *Limit, now int64, op *Op) int64 {
	s.setLevel(l, now, max(s.level(l, now), drained(l, op.Span))+float64(op.Cost))
	return now + op.Span + drainTime(l, float64(op.Cost)) - op.Receipt
}

func (tokenBucket) shorten(s *State, l *Limit, now int64, op *Op) bool {
	level := s.level(l, now)
	if gap := level - drained(l, op.Receipt-now); level == 0 || gap >= 0.5 || -gap >= 0.5+drained(l, 1) {
		return false
	}
	s.setLevel(l, now, min(level, drained(l, max(op.Receipt-op.Span-now, 0))))
	return true
}

func (tokenBucket) restore(s *State, l *Limit, now int64, op *Op) int64 {
	return s.setLevel(l, now, s.level(l, now)+min(float64(op.Cost), drained(l, op.Span)))
}

func (tokenBucket) refund(s *State, l *Limit, now int64, op *Op) bool {
	owed := s.owed(l, now, op, float64(op.Cost))
	if owed == 0 {
		return false
	}
	s.setLevel(l, now, s.level(l, now)-owed)
	return true
}

func (tokenBucket) usage(s *State, l *Limit, now int64) (used, remaining, reset int64) {
	return s.bucketUsage(l, now, l.Capacity)
}
