package strategy

import "math"

// WarmUp follows the curve of Guava's SmoothWarmingUp. Each unit spent adds
// its interval at the full rate to the key's heat, and idle time takes heat
// away. A unit weighs 3 on a cold key, falling evenly to 1 at half of WarmUp,
// which steady use reaches after WarmUp. Only a warm key has a burst.
const WarmUp Kind = 3

type warmUp struct{}

func init() {
	define(WarmUp, definition{strategy: warmUp{}, name: "warm_up", code: "wu", bucket: true})
}

func heat(s *State, l *Limit, now int64) float64 {
	if now >= s.Until {
		return 0
	}
	idle := max(now-s.At-drainTime(l, s.Used), 0)
	return max(s.Heat-float64(idle), 0)
}

// weigh returns what cost weighs on a key with the given heat.
func weigh(l *Limit, heat float64, cost int64) float64 {
	half := float64(l.WarmUp) / 2
	if heat >= half {
		return float64(cost)
	}
	end := min(heat+intervals(l, cost), half)
	extra := (end - heat) * (2 - (heat+end)/half)
	return float64(cost) + extra*float64(l.N)/float64(l.Window)
}

func intervals(l *Limit, cost int64) float64 {
	return float64(cost) * float64(l.Window) / float64(l.N)
}

func warmSlack(s *State, l *Limit, now int64) int64 {
	if heat(s, l, now) >= float64(l.WarmUp)/2 {
		return l.Slack
	}
	return 0
}

func (warmUp) turn(s *State, l *Limit, now, cost int64) (wait, blocked int64) {
	wait = s.timeTo(l, now, min(max(warmSlack(s, l, now)+1-cost, 0), l.Slack))
	if s.Used+float64(cost) > maxUsed {
		return wait, wait
	}
	return wait, 0
}

func (warmUp) spend(s *State, l *Limit, now, _ int64, op *Op) int64 {
	return warm(s, l, now, op.Cost, math.Inf(1))
}

func (warmUp) restore(s *State, l *Limit, now int64, op *Op) int64 {
	return warm(s, l, now, op.Cost, drained(l, op.Span))
}

// warm charges cost, at a weight of no more than most.
func warm(s *State, l *Limit, now, cost int64, most float64) int64 {
	h := heat(s, l, now)
	level := s.level(l, now) + min(weigh(l, h, cost), most)
	s.Heat = min(h+intervals(l, cost), float64(l.WarmUp))
	return s.setLevel(l, now, level)
}

func (warmUp) refund(s *State, l *Limit, now int64, op *Op) bool {
	h := max(heat(s, l, now)-intervals(l, op.Cost), 0)
	owed := s.owed(l, now, op, weigh(l, h, op.Cost))
	if owed == 0 {
		return false
	}
	s.Heat = h
	s.setLevel(l, now, s.level(l, now)-owed)
	return true
}

func (warmUp) usage(s *State, l *Limit, now int64) (used, remaining, reset int64) {
	return s.bucketUsage(l, now, warmSlack(s, l, now)+1)
}
