package core

import (
	"encoding/binary"
	"slices"
	"time"

	"github.com/sluice/sluice/core/internal/body"
	"github.com/sluice/sluice/core/internal/clientip"
	"github.com/sluice/sluice/core/internal/diag"
	"github.com/sluice/sluice/core/internal/keypart"
	"github.com/sluice/sluice/core/internal/limits"
	"github.com/sluice/sluice/core/internal/quota"
	"github.com/sluice/sluice/core/strategy"
)

// These steps work out what to ask the store: who the client is,
// which rules apply, and the key, limit and cost under each.

// startClock notes when Timeout starts, which is before any body is read.
func (a *admission) startClock() {
	if a.paused == nil {
		a.arrived = time.Now()
	}
}

// deadline returns when the request times out, or zero.
func (a *admission) deadline() time.Time {
	if a.timed == nil {
		return time.Time{}
	}
	return a.arrived.Add(a.timed.timeout)
}

// identify finds the client, and looks it up in the allow and deny lists.
func (a *admission) identify() {
	a.findClient(a.policy.needsUser || a.limiter.overrides.HasUsers(), a.policy.needsPlan)
	switch {
	case a.call != nil: // the lists are about this service's own clients
	case a.isDenied():
		a.refuseOutright(nil, ReasonDenied)
	default:
		a.allowListed = a.isAllowed()
	}
}

// findClient fills in who the request is from. An outgoing call has a host in place of an IP.
func (a *admission) findClient(user, plan bool) {
	if a.host != "" && !a.req.IP.IsValid() {
		a.limiter.findUser(&a.req, user, plan)
	} else {
		a.limiter.identify(&a.req, user, plan)
	}
}

// client returns what a key is read from, beside the request.
func (a *admission) client() keypart.Client {
	return keypart.Client{IP: clientip.Origin(a.req.IP), IPv6Bits: a.limiter.config.IPv6Prefix, Host: a.host, Given: a.req.Parts}
}

func (a *admission) isDenied() bool {
	ip, user := a.req.IP, a.req.User
	return a.limiter.lists.Denies(ip, user) || a.policy.lists.Denies(ip, user) || a.limiter.overrides.Denies(ip, user)
}

func (a *admission) isAllowed() bool {
	return a.limiter.lists.Allow.Has(a.req.IP, a.req.User) || a.policy.lists.Allow.Has(a.req.IP, a.req.User)
}

func (a *admission) isExempt(r *rule) bool { return a.allowListed && !r.IgnoreAllow }

// match makes an item for each rule that applies.
func (a *admission) match() {
	req := &a.req
	req.noteEvent(a.policy.index)
	if a.policy.index.HasPatterns() {
		a.findByRoute()
	} else {
		a.matched = a.policy.index.Find(a.matched, nil, req.Event, nil)
	}
	if a.eventsOnly {
		a.matched = slices.DeleteFunc(a.matched, func(i int) bool { return len(a.policy.rules[i].Events) == 0 })
	}
	a.items = slices.Grow(a.items, len(a.matched))
	for ; a.asked < len(a.matched); a.asked++ {
		r := a.policy.rules[a.matched[a.asked]]
		exempt := a.isExempt(r)
		if exempt && !r.Settle {
			continue
		}
		// A condition that could not read the request cannot lift the rule.
		req.unsure, a.inShadow = nil, r.Shadow
		if r.When != nil && !r.When(req) && (req.unsure == nil || exempt) {
			continue
		}
		a.items = a.items[:len(a.items)+1]
		it := &a.items[len(a.items)-1]
		*it = item{}
		it.rule, it.Mode, it.exempt, it.unsure = r, r.mode, exempt, req.unsure
	}
}

// readKeys reads the keys that need no body; chooseLimits reads the others. A key that is
// lacking or unsure is no reason to refuse until the limit is known, as an unlimited one needs none.
func (a *admission) readKeys() {
	for i := range a.items {
		if it := &a.items[i]; !it.exempt && !it.rule.key.ReadsBody {
			a.readKey(it)
		}
	}
}

func (a *admission) readKey(it *item) {
	req := &a.req
	req.unsure, a.inShadow, it.from = it.unsure, it.Shadow, len(a.keys)
	a.keys, it.keyState = it.rule.key.Append(a.keys, req, new(a.client()))
	it.unsure, it.to, it.keyed = req.unsure, len(a.keys), true
	a.limiter.counters.Digest(&it.Key, a.key(it))
}

func (a *admission) key(it *item) []byte { return a.keys[it.from:it.to] }

// chooseLimits gives each item its limit and its cost, and keeps those that the
// store must be asked about.
func (a *admission) chooseLimits() {
	kept := 0
	for i := range a.items {
		it := &a.items[i]
		if !it.keyed && !it.exempt {
			a.readKey(it)
		}
		if !it.priced && a.pass.Allowed {
			a.chooseLimit(it)
			it.fault, it.priced = a.price(it), true
		}
		switch {
		case !a.pass.Allowed: // before its body was read, or meanwhile
			return
		case it.fault != noFault && it.Shadow:
			a.reportOutright(it.rule, faultReasons[it.fault])
		case it.fault != noFault:
			a.req.unsure = it.unsure
			a.refuseOutright(it.rule, faultReasons[it.fault])
			return
		case (it.rule.repeated || a.outer != nil) && a.excuse(it):
		default:
			if a.call != nil || it.overridden && (it.quota.Waits() || !it.quota.IsRate()) {
				a.widen()
			}
			if kept < i {
				a.items[kept] = *it
			}
			kept++
		}
	}
	a.items = a.items[:kept]
}

// chooseLimit sets the limit for the item's key, and notes its rule's Timeout.
func (a *admission) chooseLimit(it *item) {
	r := it.rule
	a.req.unsure, a.inShadow = it.unsure, it.Shadow
	it.quota = a.quotaFor(it)
	it.Op.Op, it.Counter, it.Soft = it.quota.Op, it.quota.Account.Main, it.Shadow
	it.lane = it.quota.Queue.Lane
	if it.quota.IsAdaptive() {
		a.adapt(it)
	}
	if r.hasTimeout() && !it.exempt && (a.timed == nil || r.timeout < a.timed.timeout) {
		a.timed = r
	}
}

// quotaFor returns the quota of an override, LimitFor, Plans or Limit, in that order.
func (a *admission) quotaFor(it *item) *quota.Quota {
	r, req := it.rule, &a.req
	if it.exempt {
		return r.quotas.Unlimited
	}
	if a.overridable {
		if q := a.overrideFor(it); q != nil {
			return q
		}
	}
	if r.LimitFor != nil {
		if limit := r.LimitFor(req); limit != (Limit{}) {
			q, err := r.quotas.Late(limit.terms, func(t limits.Terms) error { _, err := r.checkLimit(t); return err })
			if err == nil {
				a.warnOfChurn(r)
				return q
			} else if r.state.invalidLimit.First() {
				a.limiter.Logger().Warn("sluice: LimitFor returned an invalid limit, so Plans or Limit applies", "rule", r.Name, "error", err)
			}
		}
	}
	if len(r.Plans) > 0 {
		if q := r.quotas.Plans[req.Plan]; q != nil {
			return q
		} else if req.Plan != "" && r.state.unknownPlan.First() {
			a.limiter.Logger().Warn("sluice: a plan is not in the rule's Plans, so it gets the rule's Limit", "rule", r.Name, "plan", diag.Clip(req.Plan))
		}
	}
	return r.quotas.Base
}

// A fault is why an item cannot be counted.
type fault uint8

const (
	noFault fault = iota
	badRequest
	noClient
	noRoom // for its body
)

var faultReasons = [...]Reason{badRequest: ReasonBadRequest, noClient: ReasonNoClient, noRoom: ReasonBusy}

// price sets the item's cost, or returns why it cannot be counted.
func (a *admission) price(it *item) fault {
	r := it.rule
	if it.quota.IsUnlimited() {
		it.Key = [16]byte{}
		a.priceUnlimited(it)
		return noFault
	}
	if r.Cost != nil {
		it.Cost = min(r.Cost(&a.req), strategy.MaxCount+1)
	}
	if it.quota.Queue.Ranked {
		a.rank(it)
	}
	if a.req.unsure != nil || it.Cost < 0 {
		it.unsure = a.req.unsure
		if it.unsure == body.ErrFull {
			return noRoom
		}
		return badRequest
	}
	r.key.WarnIfLacking(&r.state.keys, it.keyState, a.limiter.log, r.Name)
	if it.keyState == keypart.Absent {
		return noClient
	}
	return noFault
}

// excuse lets the item off, and reports true, if the request pays for it by one of the
// earlier items, or in an outer gate, whose excuse it then takes.
func (a *admission) excuse(it *item) bool {
	if r := it.rule; r.repeated {
		if a.paid[r.state] {
			return true
		}
		a.paid[r.state] = true
	}
	if a.outer == nil {
		return false
	}
	it.excuse = a.outer.Take(it.excuseID())
	if it.excuse != nil {
		a.excused = append(a.excused, *it)
	}
	return it.excuse != nil
}

// excuseID stands for the rule's name and the key.
func (it *item) excuseID() uint64 { return it.rule.state.id ^ binary.LittleEndian.Uint64(it.Key[:]) }
