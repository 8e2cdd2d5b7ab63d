package core

import (
	"cmp"
	"context"
	"encoding/binary"
	"net/http"
	"slices"
	"time"

	"github.com/sluice/sluice/core/internal/body"
	"github.com/sluice/sluice/core/internal/clientip"
	"github.com/sluice/sluice/core/internal/keypart"
	"github.com/sluice/sluice/core/internal/quota"
	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/strategy"
)

// A resolution is what a gate's rules ask of one request.
type resolution struct {
	checks []check
	// alreadyCharged has the rules that an outer gate has charged for.
	alreadyCharged []chargedCheck
	// uncounted has the shadow rules that cannot count the request.
	uncounted []check
	// timed is the check with the shortest Timeout, or nil.
	timed   *check
	verdict verdict
}

// A resolver works out who a request is from, which rules apply, and the key, limit and cost under
// each rule. It is the only code that calls the functions of a rule or a config.
type resolver struct {
	caller
	origin  origin
	arrived time.Time // This is set only if a rule of the gate has a Timeout.
	body    bodyReader

	matched []int
	checks  []check // These are complete only once resolve has returned.
	keys    []byte  // This holds the checks' keys, one after another.
}

// maxPooledKeys keeps a key made of a whole body from staying in the pool.
const maxPooledKeys = 4 << 10

// reset makes r ready for another request, and keeps its memory.
func (r *resolver) reset() {
	if r.body.begun {
		r.body.release()
	}
	if cap(r.keys) > maxPooledKeys {
		r.keys, r.checks = nil, nil
	}
	r.ctx = nil
	r.request = Request{}
	r.origin = origin{}
	r.arrived = time.Time{}
}

// resolve sets res. The rules that need no body come first, so that they can refuse the request before
// its body is read.
func (r *resolver) resolve(res *resolution) {
	*res = resolution{}
	rules, req := r.origin.rules, &r.request
	if rules.hasTimeouts && r.arrived.IsZero() {
		r.arrived = time.Now()
	}
	r.checks, r.keys = r.checks[:0], r.keys[:0]
	r.body.resolver = r
	req.reader, req.events = &r.body, r.origin.policy.events
	r.identify(r.origin.policy.needsUser || r.limiter.overrides.HasUsers(), r.origin.policy.needsPlan)
	inbound := r.origin.view == quota.Inbound // The lists are about this service's own clients.
	if inbound && r.isDenied() {
		res.verdict.Reason = quota.Reason(ReasonDenied)
		return
	}
	r.match(inbound && r.isAllowed())
	for i := range r.checks {
		if c := &r.checks[i]; !c.exempt && !c.rule.key.ReadsBody {
			r.keys = r.readKey(c, r.keys)
		}
	}
	if !r.price(res, false) || rules.hasBodyKeys && !r.price(res, true) {
		return
	}
	r.sort(res)
	if !inbound {
		r.applyView(res.checks)
	}
}

// identify fills in who the request is from. An outbound call has a host in place of an IP.
func (r *resolver) identify(user, plan bool) {
	if r.origin.host != "" && !r.request.IP.IsValid() {
		r.limiter.findUser(&r.request, user, plan)
	} else {
		r.limiter.identify(&r.request, user, plan)
	}
}

func (r *resolver) isDenied() bool {
	req, l := &r.request, r.limiter
	return l.lists.Denies(req.IP, req.User) || r.origin.policy.lists.Denies(req.IP, req.User) || l.overrides.Denies(req.IP, req.User)
}

func (r *resolver) isAllowed() bool {
	req := &r.request
	return r.limiter.lists.Allow.Has(req.IP, req.User) || r.origin.policy.lists.Allow.Has(req.IP, req.User)
}

// match starts a check for each rule that applies.
func (r *resolver) match(allowListed bool) {
	rules, req := r.origin.rules, &r.request
	matched, possible := rules.find(r.matched[:0], req, r.limiter.log)
	conditional := r.startChecks(matched, allowListed)
	if possible != nil { // The checks so far can refuse the request before its form is read.
		matched = rules.findByForm(matched, possible, req)
		conditional = r.startChecks(matched, allowListed)
	}
	r.matched = matched
	if conditional {
		r.askConditions()
	}
}

// startChecks starts a check for each matched rule, and reports whether any of the rules has a When.
func (r *resolver) startChecks(matched []int, allowListed bool) (conditional bool) {
	checks := slices.Grow(r.checks[:0], len(matched))
	for _, i := range matched {
		rule := r.origin.rules.rules[i]
		exempt := allowListed && !rule.IgnoreAllow
		if exempt && !rule.Settle {
			continue
		}
		checks = checks[:len(checks)+1]
		c := &checks[len(checks)-1]
		*c = check{}
		c.rule, c.exempt, c.conditional = rule, exempt, rule.When != nil
		conditional = conditional || c.conditional
	}
	r.checks = checks
	return conditional
}

// askConditions drops the checks whose When returns false.
func (r *resolver) askConditions() {
	checks, req := r.checks, &r.request
	for i := range checks {
		if c := &checks[i]; c.conditional {
			// A condition that could not read the request cannot lift the rule.
			applies := c.rule.When(r.lend(c)) || req.unsure != nil && !c.exempt
			c.unsure, c.conditional = req.unsure, false
			if !applies {
				c.rule = nil
			}
		}
	}
	r.checks = slices.DeleteFunc(checks, func(c check) bool { return c.rule == nil })
}

// lend returns the request, prepared for the functions of c's rule. A function that cannot read the
// request leaves the cause in its unsure field.
func (r *resolver) lend(c *check) *Request {
	r.request.unsure = c.unsure
	r.request.shadow = c.rule.Shadow
	return &r.request
}

// readKey appends c's key to keys. A key that is missing or ambiguous is no reason to refuse until the
// limit is known, since an unlimited limit needs no key.
func (r *resolver) readKey(c *check, keys []byte) []byte {
	start := len(keys)
	keys, c.key.State = r.appendKey(keys, c.rule.key, r.lend(c))
	c.key.Bytes = keys[start:len(keys):len(keys)]
	c.unsure = r.request.unsure
	r.limiter.counters.Digest((*store.Digest)(&c.key.Digest), c.key.Bytes)
	return keys
}

func (r *resolver) appendKey(keys []byte, key *keypart.Reader[*Request], req *Request) ([]byte, keypart.State) {
	var client keypart.Client // A literal would be built aside and copied, which stalls the processor.
	client.IP, client.IPv6Bits = clientip.Origin(req.IP), r.limiter.config.IPv6Prefix
	client.Host, client.Given = r.origin.host, req.Parts
	return key.Append(keys, req, &client)
}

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

// sort puts each check where it belongs in res. A request pays once for a rule's name, even if the
// gate repeats the name or an outer gate has it too.
func (r *resolver) sort(res *resolution) {
	var paid map[*ruleState]bool
	kept := 0
	for i := range r.checks {
		c := &r.checks[i]
		if c.rule.Shadow && c.fault() != "" {
			res.uncounted = append(res.uncounted, *c)
			continue
		}
		if c.timeout() > 0 && (res.timed == nil || c.timeout() < res.timed.timeout()) {
			res.timed = new(*c)
		}
		if c.rule.repeated {
			if paid[c.rule.state] {
				continue
			}
			if paid == nil {
				paid = map[*ruleState]bool{}
			}
			paid[c.rule.state] = true
		}
		if prior, ok := r.origin.outer.Take(c.chargeID()); ok {
			res.alreadyCharged = append(res.alreadyCharged, chargedCheck{*c, prior})
			continue
		}
		if kept < i {
			r.checks[kept] = *c
		}
		kept++
	}
	r.checks = r.checks[:kept]
	res.checks = r.checks
}

func (r *resolver) applyView(checks []check) {
	others := hasSeveralLimits(checks)
	for i := range checks {
		checks[i].quota = r.origin.view.Of(checks[i].quota, others)
	}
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

// deadline returns when the request times out under timed, or zero if timed is nil.
func (r *resolver) deadline(timed *check) time.Time {
	if timed == nil {
		return time.Time{}
	}
	return r.arrived.Add(timed.timeout())
}

// mayHalfClose reports whether the request's context can be canceled while its client still waits for
// the answer. net/http treats an HTTP/1 client that closes its sending side as having left.
func (r *resolver) mayHalfClose() bool {
	req := r.request.HTTP
	return req != nil && r.origin.view == quota.Inbound && req.ProtoMajor == 1 && r.ctx.Value(http.ServerContextKey) != nil
}

// storeContext returns the context for a call to the store, which a half-closed connection does not end.
func (r *resolver) storeContext() (context.Context, context.CancelFunc) {
	if !r.mayHalfClose() {
		return r.ctx, func() {}
	}
	ctx := context.WithoutCancel(r.ctx)
	if deadline, ok := r.ctx.Deadline(); ok {
		return context.WithDeadline(ctx, deadline)
	}
	return ctx, func() {}
}

// known returns the checks that can refuse the request now. It completes them as far as it can without
// the body and without the user's functions.
func (r *resolver) known() (known []check) {
	defer func(unsure *body.Error, shadow bool) { r.request.unsure, r.request.shadow = unsure, shadow }(r.request.unsure, r.request.shadow)
	seen := map[*ruleState]bool{}
	for _, c := range r.checks {
		rule := c.rule
		if rule == nil || c.conditional || c.exempt || rule.Shadow || seen[rule.state] {
			continue
		}
		if !c.hasKey() && !rule.key.ReadsBody && !rule.key.Peeks && rule.key.Funcs == 0 {
			r.readKey(&c, nil)
		}
		if c.hasKey() && c.quota == nil && rule.LimitFor == nil {
			r.chooseLimit(&c)
		}
		if c.quota == nil || c.quota.IsUnlimited() || c.fault() != "" || r.origin.outer.Has(c.chargeID()) {
			continue
		}
		if rule.Cost == nil { // Any other cost is 0 until it is known, and only a ban or a debt refuses a cost of 0.
			c.cost = c.quota.Op.Cost
		}
		if c.quota.Needs&quota.NeedsRoute != 0 {
			c.route = r.route()
		}
		seen[rule.state] = true
		known = append(known, c)
	}
	return known
}
