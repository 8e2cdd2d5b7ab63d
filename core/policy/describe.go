package policy

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/internal/limits"
	"github.com/sluice/sluice/core/internal/quantity"
)

// summary describes a valid rule.
func (r *ruleReader) summary() Summary {
	rule := &r.rule
	var clauses []string
	say := func(applies bool, format string, args ...any) {
		if applies {
			clauses = append(clauses, printable(fmt.Sprintf(format, args...)))
		}
	}
	sayFunction := func(field, format string) {
		if n := r.m[field]; n != nil && n.Kind == yaml.ScalarNode {
			say(true, format, strings.TrimSpace(n.Value))
		}
	}
	say(r.keyWords == everyone, "%s for everyone together", rule.Limit)
	say(r.keyWords != everyone, "%s for each %s", rule.Limit, r.keyWords)
	say(len(rule.Routes)+len(rule.Events) == 0, "on every request")
	say(len(rule.Routes) > 0, "on %s", series(rule.Routes, "and"))
	say(len(rule.Except) > 0, "except %s", series(rule.Except, "and"))
	say(len(rule.Events) > 0, "on the event %s", series(rule.Events, "or"))
	sayFunction("when", "only when the function %s says so")
	for _, plan := range slices.Sorted(maps.Keys(rule.Plans)) {
		say(true, "plan %s gets %s", plan, rule.Plans[plan])
	}
	sayFunction("limit_for", "the function %s may give another limit")
	sayFunction("cost", "the function %s gives the cost")
	say(rule.Settle, "the handler settles the cost")
	say(rule.Wait > 0, "a request waits up to %s", quantity.FormatDuration(rule.Wait))
	for _, plan := range slices.Sorted(maps.Keys(r.priorities)) {
		say(true, "plan %s has priority %d", plan, r.priorities[plan])
	}
	sayFunction("priority", "the function %s gives the priority")
	say(r.fairWords != "", "each %s gets an even share of the slots", r.fairWords)
	say(rule.Timeout > 0, "a request times out after %s", quantity.FormatDuration(rule.Timeout))
	say(rule.Refund != nil, "a %s answer is refunded", r.refund)
	say(rule.ResetOn != nil, "a %s answer clears the count", r.resetOn)
	say(rule.Ban > 0 && rule.Refund == nil, "going over bans for %s", quantity.FormatDuration(rule.Ban))
	say(rule.Ban > 0 && rule.Refund != nil, "using up the limit bans for %s", quantity.FormatDuration(rule.Ban))
	say(rule.BanMax > 0, "a repeat doubles the ban, up to %s", quantity.FormatDuration(rule.BanMax))
	say(len(rule.WarnAt) > 0, "warns at %s of the limit", series(percentages(rule.WarnAt), "and"))
	say(rule.Shadow, "in shadow, so it never refuses")
	say(rule.Local || rule.Limit.Strategy() == limits.Adaptive.Name, "counted in each process")
	say(rule.Advance > 0, "a busy key's quota is drawn up to %s ahead", quantity.FormatDuration(rule.Advance))
	say(rule.IgnoreAllow, "applies to the allow list too")
	say(rule.OnStoreError == core.FailOpen, "allows everything while the store fails")
	say(rule.OnStoreError == core.FailClosed, "refuses everything while the store fails")
	say(rule.Status != 0, "refuses with status %d", rule.Status)
	say(rule.Message != "", "refuses with the message %q", rule.Message)
	sayFunction("on_refuse", "the function %s writes refusals")
	say(rule.Header != "", "has its own %s-* headers", rule.Header)
	return Summary{Name: rule.Name, Line: r.node.Line, Clauses: clauses, Functions: r.functions}
}

func percentages(shares []float64) (texts []string) {
	for _, share := range slices.Sorted(slices.Values(shares)) {
		texts = append(texts, fmt.Sprintf("%.10g%%", 100*share))
	}
	return texts
}
