package modeltest

import (
	"slices"

	"github.com/sluice/sluice/core"
)

// shrink returns a scenario that still fails, from which no one thing more can be taken.
func shrink(s scenario, fails func(scenario) bool) scenario {
	for shrunk := true; shrunk; {
		shrunk = false
		// try keeps a change to s if it changes something and s still fails.
		try := func(change func(*scenario)) bool {
			c := s
			c.rules, c.steps = slices.Clone(s.rules), slices.Clone(s.steps)
			change(&c)
			if c.String() == s.String() || !fails(c) {
				return false
			}
			s, shrunk = c, true
			return true
		}
		for n := len(s.steps); n > 0; n /= 2 {
			for i := len(s.steps) - n; i >= 0; i -= n {
				try(func(c *scenario) { c.steps = slices.Delete(c.steps, i, i+n) })
			}
		}
		try(func(c *scenario) { c.extra = rule{} })
		try(func(c *scenario) { c.replicas = 1 })
		for i := len(s.rules) - 1; i >= 0; i-- {
			if len(s.rules) > 1 && try(func(c *scenario) { c.rules = slices.Delete(c.rules, i, i+1) }) {
				continue
			}
			for _, simplify := range simplerRules {
				try(func(c *scenario) { simplify(&c.rules[i]) })
			}
		}
		for i := range s.steps {
			for _, simplify := range simplerSteps {
				try(func(c *scenario) { simplify(&c.steps[i]) })
			}
		}
	}
	return s
}

var simplerRules = []func(*rule){
	func(r *rule) { r.pro = core.Limit{} },
	func(r *rule) { r.global = false },
	func(r *rule) { r.costs = false },
	func(r *rule) { r.settles = false },
	func(r *rule) { r.refunds = false },
	func(r *rule) { r.resets = false },
	func(r *rule) { r.shadow = false },
	func(r *rule) { r.ban, r.banMax = 0, 0 },
	func(r *rule) { r.banMax = 0 },
	func(r *rule) { r.advance = 0 },
}

var simplerSteps = []func(*step){
	func(s *step) { s.count = min(s.count, 1) },
	func(s *step) { s.count -= s.count / 2 },
	func(s *step) { s.count -= s.count / 8 },
	func(s *step) { s.cost = min(s.cost, 1) },
	func(s *step) { s.replica, s.spread = 0, false },
	func(s *step) { s.plan = "" },
	func(s *step) { s.hold = false },
	func(s *step) { s.flight = 0 },
	func(s *step) {
		if s.action == send {
			s.span = 0
		}
	},
}
