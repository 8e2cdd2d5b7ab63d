package quota

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/sluice/sluice/core/internal/charges"
	"github.com/sluice/sluice/core/internal/limits"
)

// maxLate bounds how many quotas a set remembers beyond its fixed ones.
const maxLate = 1024

// A Set is the quotas of one rule. It is safe for concurrent use.
type Set struct {
	Base      *Quota
	Plans     map[string]*Quota
	Unlimited *Quota // for a client that the rule does not count

	options Options
	fixed   []*Quota // Base and Plans
	late    sync.Map // from limits.Terms to *Quota
	lateLen atomic.Int32
}

// NewSet makes a rule's valid limits ready.
func NewSet(o Options, base limits.Terms, plans map[string]limits.Terms) *Set {
	s := &Set{Base: o.newQuota(base), Plans: map[string]*Quota{}, Unlimited: o.newQuota(limits.Terms{Strategy: limits.Unlimited}), options: o}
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

// including returns family, with q's counters if they are new and keep anything.
func including(family []charges.Counters, q *Quota) []charges.Counters {
	known := func(c charges.Counters) bool { return c.Main.Name() == q.Account.Main.Name() }
	if q.IsUnlimited() || slices.ContainsFunc(family, known) {
		return family
	}
	return append(slices.Clip(family), q.Account.Counters)
}

// Has reports whether the base or a plan has such a quota.
func (s *Set) Has(such func(*Quota) bool) bool { return slices.ContainsFunc(s.fixed, such) }

// Late returns the quota of a limit that was not known at set-up, or check's error for it.
func (s *Set) Late(t limits.Terms, check func(limits.Terms) error) (*Quota, error) {
	if q, ok := s.late.Load(t); ok {
		return q.(*Quota), nil
	}
	if err := check(t); err != nil {
		return nil, err
	}
	q := s.options.newQuota(t)
	q.Account.Family = including(s.Base.Account.Family, q)
	if s.lateLen.Load() < maxLate {
		s.lateLen.Add(1)
		s.late.Store(t, q)
	}
	return q, nil
}
