package quota

import (
	"maps"
	"slices"

	"github.com/sluice/sluice/core/internal/charges"
	"github.com/sluice/sluice/core/internal/limits"
)

// A Table holds the quotas of one rule. It is safe for concurrent use.
type Table struct {
	Base      *Quota
	Plans     map[string]*Quota
	Unlimited *Quota // This is for a client that the rule does not count.

	options Options
	fixed   []*Quota // This lists Base and Plans.
	late    late
}

// NewTable makes a rule's valid limits ready.
func NewTable(o Options, base limits.Terms, plans map[string]limits.Terms) *Table {
	s := &Table{Base: o.newQuota(base), Plans: map[string]*Quota{}, Unlimited: o.newQuota(limits.Terms{Strategy: limits.Unlimited}), options: o}
	s.fixed = []*Quota{s.Base}
	for _, plan := range slices.Sorted(maps.Keys(plans)) {
		s.Plans[plan] = o.newQuota(plans[plan])
		s.fixed = append(s.fixed, s.Plans[plan])
	}
	var family []charges.Counters
	for _, q := range s.fixed {
		family = including(family, q)
	}
	for _, q := range s.fixed {
		q.Account.Family = family
	}
	return s
}

// including returns family, with q's counters added unless family has them or q is unlimited.
func including(family []charges.Counters, q *Quota) []charges.Counters {
	known := func(c charges.Counters) bool { return c.Main.Name() == q.Account.Main.Name() }
	if q.IsUnlimited() || slices.ContainsFunc(family, known) {
		return family
	}
	return append(slices.Clip(family), q.Account.Counters)
}

// Has reports whether such returns true for the base quota or a plan's quota.
func (s *Table) Has(such func(*Quota) bool) bool { return slices.ContainsFunc(s.fixed, such) }
