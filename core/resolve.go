package core

import (
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/sluice/sluice/core/internal/clientip"
	"github.com/sluice/sluice/core/internal/keypart"
	"github.com/sluice/sluice/core/internal/quota"
	"github.com/sluice/sluice/core/store"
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
