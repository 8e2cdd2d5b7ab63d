package policy

import (
	"testing"

	"github.com/sluice/sluice/core"
)

func TestPriorityByPlanOrFunction(t *testing.T) {
	config := Config{Priorities: map[string]func(*core.Request) int{"size": func(r *core.Request) int { return int(r.Size) }}}
	for field, want := range map[string][2]int{"priority: {pro: 3, free: -2}": {-2, 0}, "priority: size": {9, 0}} {
		rule := open(t, oneRule("strategy: adaptive", field), config).Gate().Rules()[0]
		if got := [2]int{rule.Priority(&core.Request{Plan: "free", Size: 9}), rule.Priority(&core.Request{Plan: "other"})}; got != want {
			t.Errorf("%s: got %v, want %v", field, got, want)
		}
	}
}

func TestAdaptiveRuleInWords(t *testing.T) {
	doc, err := read(oneRule("limit: adaptive", "max: 500", "priority: {pro: 1}", "fair_by: user"))
	check(t, err)
	const want = "adaptive (max 500) for everyone together; on every request; plan pro has priority 1; " +
		"each user gets an even share of the slots; counted in each process"
	if got := doc.Rules[0].Text(); got != want {
		t.Errorf("got %s", got)
	}
}

func TestMistakesAboutOverload(t *testing.T) {
	for want, fields := range map[string][]string{
		`limit: "100" cannot go with strategy adaptive`:                 {"strategy: adaptive", "limit: 100"},
		`max: "0" would admit nothing`:                                  {"limit: adaptive", "max: 0"},
		`latency: "2" has no unit of time`:                              {"limit: adaptive", "latency: 2"},
		`max needs strategy adaptive, but this rule is sliding-window`:  {"limit: 1/s", "max: 5"},
		`queue needs strategy leaky-bucket or concurrency`:              {"limit: adaptive", "queue: 5"},
		`strategy adaptive cannot have ban`:                             {"limit: adaptive", "ban: 1h"},
		`priority: one number would put no request before another`:      {"limit: adaptive", "priority: 5"},
		`priority: plan "pro": "high" is not a priority`:                {"limit: adaptive", "priority: {pro: high}"},
		`priority: this is a list`:                                      {"limit: adaptive", "priority: [pro]"},
		`priority is empty`:                                             {"limit: adaptive", "priority: {}"},
		`fair_by: key: "usr" is unknown; did you mean "user"?`:          {"limit: adaptive", "fair_by: usr"},
		`fair_by: no request waits for a slot`:                          {"strategy: concurrency", "limit: 2", "fair_by: user"},
		`plan "pro": strategy adaptive would find a limit for each IP;`: {"limit: 1/s", "plans: {pro: adaptive}"},
	} {
		_, err := read(oneRule(fields...))
		expectError(t, err, want)
	}
}
