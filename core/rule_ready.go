package core

import (
	"cmp"
	"slices"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/core/internal/charges"
	"github.com/sluice/sluice/core/internal/counters"
	"github.com/sluice/sluice/core/internal/diag"
	"github.com/sluice/sluice/core/internal/keypart"
	"github.com/sluice/sluice/core/internal/limits"
	"github.com/sluice/sluice/core/internal/pattern"
	"github.com/sluice/sluice/core/internal/quota"
	"github.com/sluice/sluice/core/internal/respond"
)

// A rule is a Rule that has been checked and made ready.
type rule struct {
	Rule
	state    *ruleState
	repeated bool // Another rule of its gate has its name.

	scope    pattern.Scope
	key      *keypart.Reader[*Request]
	fairBy   *keypart.Reader[*Request] // This is nil if the rule has no FairBy.
	quotas   *quota.Table
	timeout  time.Duration   // This is 0 in a shadow rule.
	headers  *respond.Family // This is nil unless the rule has its own Header.
	refusals []*respond.Body // These are the rule's usual refusals, encoded ahead.

	needsUser, needsPlan bool

	// successor is the rule that has replaced this rule in its gate, or nil.
	successor atomic.Pointer[rule]
}

// prepare works out what requests need of a valid rule that has its state.
func (r *rule) prepare(l *Limiter) {
	if !r.Shadow {
		r.timeout = r.Timeout
	}
	if r.Header != "" {
		r.headers = respond.NewFamily(r.Header)
	}
	// A function of the request may read its user and its plan.
	r.needsPlan = r.LimitFor != nil || r.Cost != nil || r.When != nil || r.Priority != nil || len(r.Plans) > 0
	for _, key := range []*keypart.Reader[*Request]{r.key, cmp.Or(r.fairBy, r.key)} {
		r.needsPlan = r.needsPlan || key.Funcs > 0
		r.needsUser = r.needsUser || r.needsPlan || slices.Contains(key.Parts, keypart.User)
	}
	plans := map[string]limits.Terms{}
	for plan, limit := range r.Plans {
		plans[plan] = limit.terms
	}
	options := quota.Options{
		Account: charges.Account{Name: r.Name, Settle: r.Settle, Refund: r.Refund, ResetOn: r.ResetOn, Reported: l.config.OnCharge != nil},
		Mode:    counters.Mode{Local: r.Local, OnFailure: counters.FailureMode(r.OnStoreError), Shadow: r.Shadow, Advance: r.Advance},
		Wait:    r.Wait, Ban: r.Ban, BanMax: r.BanMax,
		WarnAt: slices.Sorted(slices.Values(r.WarnAt)),
		Ranked: r.Priority != nil || r.fairBy != nil,
		Rule:   &r.state.RuleState,
		KindOf: func(q *quota.Quota) quota.Kind { return kindOf(q, r, l) },
	}
	if !r.Local {
		options.Lease = l.counters.Lease()
	}
	r.quotas = quota.NewTable(options, r.Limit.terms, plans)
	r.refusals = usualRefusals(r)
}

// validate returns what is wrong with a limit that was not known at set-up.
func (r *rule) validate(t limits.Terms) error {
	_, err := r.checkLimit(t)
	return err
}

// quotaOf returns the quota of the limit that LimitFor has chosen, or else the plan's quota, or else
// the rule's own.
func (r *rule) quotaOf(chosen *Limit, plan string, log diag.Log) *quota.Quota {
	if r.LimitFor != nil && *chosen != (Limit{}) {
		q, err := r.quotas.Late(chosen.terms, r.validate)
		if r.quotas.Churns() && r.state.churn.First() {
			log.Logger().Warn("sluice: LimitFor keeps returning new windows, and each starts a new count, so the rule may limit nothing; "+
				"return a constant window, such as core.Calendar with StartDay for a customer's own month, or use SetLimit for a limit that ends on a date", "rule", r.Name)
		}
		if err == nil {
			return q
		}
		if r.state.invalidLimit.First() {
			log.Logger().Warn("sluice: LimitFor returned an invalid limit, so Plans or Limit applies", "rule", r.Name, "error", err)
		}
	}
	if len(r.Plans) > 0 {
		if q := r.quotas.Plans[plan]; q != nil {
			return q
		}
		if plan != "" && r.state.unknownPlan.First() {
			log.Logger().Warn("sluice: a plan is not in the rule's Plans, so it gets the rule's Limit", "rule", r.Name, "plan", diag.Clip(plan))
		}
	}
	return r.quotas.Base
}

// latest returns the rule that now stands in r's place, after any updates of its gate.
func (r *rule) latest() *rule {
	for next := r.successor.Load(); next != nil; next = r.successor.Load() {
		r = next
	}
	return r
}
