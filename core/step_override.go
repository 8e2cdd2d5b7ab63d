package core

import (
	"github.com/sluice/sluice/core/internal/counters"
	"github.com/sluice/sluice/core/internal/limits"
	"github.com/sluice/sluice/core/internal/quota"
	"github.com/sluice/sluice/core/strategy"
)

// This is the part of the limit step and the spend that concerns overrides.

// override returns the quota of an operator's limit, or why that does not suit the rule.
func (r *rule) override(t limits.Terms) (*quota.Quota, error) {
	return r.quotas.Override(t, func(t limits.Terms) error { _, err := r.checkLimit(t); return err })
}

// overrideFor returns the quota of the override that applies to the item, or nil.
func (a *admission) overrideFor(it *item) *quota.Quota {
	r := it.rule
	c := a.limiter.overrides.Limit(r.Name, it.Key)
	if c == nil {
		return nil
	}
	q, err := r.override(c.Terms)
	if err != nil {
		if r.state.invalidOverride.First() {
			a.limiter.Logger().Warn("sluice: an override does not suit the rule as this replica has it, and is ignored", "rule", r.Name, "limit", c.Limit, "error", err)
		}
		return nil
	}
	if it.keyed {
		c.Meet(func() string { return r.key.Label(a.key(it)) })
	}
	it.overridden = true
	// A ban is kept with a count, and another counter must not be a way out of it.
	if bans := r.quotas.BansOutside(q); bans != nil {
		it.banCheck = it.On(bans, strategy.Op{Verb: strategy.Check})
		it.banCheck.Soft = true
	}
	return q
}

// heedBanCheck gives the item the ban that its check has found, and reports true, if
// that is longer than its own or makes a ban of its pause. A cost that never fits keeps that verdict.
func (it *item) heedBanCheck() bool {
	d := &it.Result
	if it.banCheck == nil {
		return false
	}
	found := &it.banCheck.Result
	if found.Ban < d.Ban || found.Ban == d.Ban && (found.Paused || !d.Paused) {
		return false
	}
	d.Ban, d.Paused, d.Remaining = found.Ban, found.Paused, 0
	if d.Verdict == strategy.Never {
		return true
	}
	d.Verdict = strategy.Banned
	if d.Paused {
		d.Verdict = strategy.Paused
	}
	d.Wait = max(d.Wait, d.Ban)
	return true
}

// adoptBan copies such a ban to the item's own counter, where later requests meet it
// before they spend anything.
func (a *admission) adoptBan(it *item) {
	if !it.heedBanCheck() {
		return
	}
	_ = a.limiter.counters.Complete(it.Then(it.Result.Hold())) // the check finds it again
	if it.Shadow {                                             // The request may go ahead, and then nothing else gives this back.
		a.limiter.counters.GiveBack([]*counters.Item{&it.Item})
	}
}
