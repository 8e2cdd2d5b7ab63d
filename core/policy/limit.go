package policy

import (
	"go.yaml.in/yaml/v4"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/internal/limits"
)

// limitFields are the fields of a plan, which are also the fields that make a rule's limit.
var limitFields = func() []string {
	fields := []string{"strategy", "limit"}
	for _, m := range limits.AllModifiers {
		fields = append(fields, fieldName(string(m.Name)))
	}
	return fields
}()

var parseStrategy = func() func(string) (*limits.Strategy, error) {
	byName := map[string]*limits.Strategy{}
	for _, s := range limits.All {
		byName[s.Name] = s
	}
	return oneOf(byName)
}()

// strategy returns the strategy that m names, or else the inherited strategy. It returns nil after an
// error, so that the error leads to no others.
func (r *reader) strategy(m mapping, inherited *limits.Strategy) *limits.Strategy {
	if m["strategy"] == nil {
		return inherited
	}
	return value(r, m, "strategy", parseStrategy)
}

// limit returns the limit that m, the fields of n, gives. owner is "rule" or "plan". After an error
// the result is [core.Unlimited], so that the core can still check the rest of the rule.
func (r *ruleReader) limit(n *yaml.Node, m mapping, s *limits.Strategy, owner string) core.Limit {
	before := r.count
	var t limits.Terms
	switch text := m["limit"]; {
	case s == nil:
	case text == nil && !s.Bare:
		r.errorf(n, `it has no limit; add one, such as "limit: 100/1m" or "limit: unlimited"`)
	case text == nil:
		t.Strategy = s
	case limits.BareNamed(text.Value) != nil:
		s = limits.BareNamed(text.Value)
		t.Strategy = s
	default:
		t = value(r.reader, m, "limit", func(text string) (limits.Terms, error) { return s.ParseAmount(text, r.costed) })
	}
	for _, modifier := range limits.AllModifiers {
		field := fieldName(string(modifier.Name))
		if m[field] == nil {
			continue
		}
		if s != nil && s.Takes&modifier.Bit == 0 {
			r.errorf(m[field], "%s", inFileWords(modifier.Mismatch(s, owner)))
		}
		if !modifier.IsSwitch() || value(r.reader, m, field, parseBool) {
			t = value(r.reader, m, field, func(text string) (limits.Terms, error) { return modifier.Apply(t, text) })
		}
	}
	if s == nil || r.count > before {
		return core.Unlimited()
	}
	if err := t.Check(); err != nil {
		r.errorf(nodeOf(err, m, n), "%s", inFileWords(err))
		return core.Unlimited()
	}
	limit, err := core.ParseLimit(t.String()) // Terms cross into package core as text.
	if err != nil {
		r.errorf(n, "%v", err)
		return core.Unlimited()
	}
	return limit
}
