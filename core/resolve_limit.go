package core

import (
	"cmp"
	"encoding/binary"
	"net/http"

	"github.com/sluice/sluice/core/internal/keypart"
	"github.com/sluice/sluice/core/internal/quota"
	"github.com/sluice/sluice/core/strategy"
)

// This file is the part of resolving that gives a matched rule its limit and its cost.

// price completes the checks whose keys are in the body if inBody is set, and otherwise the other
// checks. It reports false if the request has been refused.
func (r *resolver) price(res *resolution, inBody bool) bool {
	for i := range r.checks {
		c := &r.checks[i]
		if c.rule.key.ReadsBody != inBody {
			continue
		}
		if inBody && !c.exempt && r.body.refusal == nil {
			r.keys = r.readKey(c, r.keys)
		}
		if r.body.refusal == nil {
			r.chooseLimit(c)
			r.readCost(c)
		}
		if r.body.refusal != nil {
			break
		}
		if reason := c.fault(); reason != "" && !c.rule.Shadow {
			res.verdict = verdict{quota.Verdict{Reason: quota.Reason(reason)}, c}
			if reason == ReasonBusy {
				res.verdict.RetryAfter = quota.GuessedRetry
			}
			return false
		}
	}
	if early := r.body.refusal; early != nil {
		res.verdict = early.verdict
	}
	return res.verdict.Allows()
}

// chooseLimit gives c the quota of an override, or else its rule's own quota.
func (r *resolver) chooseLimit(c *check) {
	if c.exempt {
		c.quota = c.rule.quotas.Unlimited
		return
	}
	if r.limiter.overrides.HasLimits() {
		c.quota = r.override(c)
		c.overridden = c.quota != nil
	}
	if !c.overridden {
		r.chooseOwnLimit(c)
	}
}

// chooseOwnLimit gives c the quota of LimitFor, Plans or Limit, in that order.
func (r *resolver) chooseOwnLimit(c *check) {
	var chosen Limit
	if c.rule.LimitFor != nil {
		chosen = c.rule.LimitFor(r.lend(c))
		c.unsure = r.request.unsure
	}
	c.quota = c.rule.quotaOf(&chosen, r.request.Plan, r.limiter.log)
}

// override returns the quota that an operator has set for c's key, or nil.
func (r *resolver) override(c *check) *quota.Quota {
	rule := c.rule
	change := r.limiter.overrides.Limit(rule.Name, c.key.Digest)
	if change == nil {
		return nil
	}
	q, err := rule.quotas.Override(change.Terms, rule.validate)
	if err != nil {
		if rule.state.invalidOverride.First() {
			r.limiter.Logger().Warn("sluice: an override does not suit the rule as this replica has it, and is ignored", "rule", rule.Name, "limit", change.Limit, "error", err)
		}
		return nil
	}
	if c.key.Bytes != nil {
		change.Meet(c.client)
	}
	return q
}

// readCost sets c's cost, and what else its quota needs to know of the request.
func (r *resolver) readCost(c *check) {
	rule := c.rule
	if c.quota.IsUnlimited() {
		c.key.Digest = [16]byte{}
		if c.isReported() { // OnCharge gets a cost that no limit needs, and that therefore cannot refuse.
			c.cost = 1
			if rule.Cost != nil {
				c.cost = min(max(rule.Cost(r.lend(c)), 0), strategy.MaxCount)
			}
		}
		return
	}
	if rule.Cost == nil {
		c.cost = c.quota.Op.Cost
	} else {
		c.cost = min(rule.Cost(r.lend(c)), strategy.MaxCount+1)
		c.unsure = r.request.unsure
	}
	if c.quota.Needs&quota.NeedsRank != 0 {
		r.readRank(c)
	}
	if c.quota.Needs&quota.NeedsRoute != 0 {
		c.route = r.route()
	}
	if c.unsure == nil && c.cost >= 0 {
		rule.key.WarnIfLacking(&rule.state.keys, c.key.State, r.limiter.log, rule.Name)
	}
}

// readRank reads c's priority and tenant. All requests with neither a tenant nor an IP count as one
// tenant.
func (r *resolver) readRank(c *check) {
	req := r.lend(c)
	if c.rule.Priority != nil {
		c.rank.Priority = c.rule.Priority(req)
	}
	if c.rule.fairBy != nil {
		start := len(r.keys)
		r.keys, _ = r.appendKey(r.keys, c.rule.fairBy, req)
		var digest [16]byte
		keypart.LocalDigest(&digest, r.keys[start:])
		c.rank.Tenant = binary.LittleEndian.Uint64(digest[:]) | 1
	}
	c.unsure = req.unsure
}

func (r *resolver) route() quota.Route {
	route := quota.Route{Pattern: cmp.Or(r.origin.host, r.request.Route())}
	if req := r.request.HTTP; req != nil && r.origin.host == "" && route.Pattern != "" {
		switch req.Method {
		case http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete:
			route.Method = req.Method
		}
	}
	return route
}

// requote is a [slots.Requote]. If the claim's rule has gone, the claim keeps its last limit.
func (r *resolver) requote(claim *quota.Claim) *quota.Quota {
	was := &r.checks[claim.Index]
	now := check{rule: was.rule.latest(), key: was.key}
	r.limiter.overrides.Refresh(r.ctx)
	if now.rule == was.rule && now.rule.LimitFor == nil && !was.overridden && !r.limiter.overrides.HasLimits() {
		return was.quota
	}
	r.identify(now.rule.needsUser && !was.rule.needsUser, now.rule.needsPlan && !was.rule.needsPlan)
	r.chooseLimit(&now)
	if now.quota.IsUnlimited() || now.rule.Shadow && !was.rule.Shadow {
		return nil
	}
	return r.origin.view.Of(now.quota, hasSeveralLimits(r.checks))
}
