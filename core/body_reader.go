package core

import (
	"net/netip"
	"time"

	"github.com/sluice/sluice/core/internal/body"
	"github.com/sluice/sluice/core/internal/clientip"
	"github.com/sluice/sluice/core/internal/finish"
	"github.com/sluice/sluice/core/internal/quota"
	"github.com/sluice/sluice/internal/wrap"
)

// A bodyReader is a [body.Keeper]. A body is read when a key or one of the user's functions first asks
// for it, which happens while the request is being resolved.
type bodyReader struct {
	resolver *resolver
	begun    bool
	// hold is nil unless the body takes memory from the budget or has guards.
	hold *body.Hold
	// refusal is nil unless the request was refused before or during the read.
	refusal *outcome
}

// Await implements [body.Keeper].
func (b *bodyReader) Await(read func()) bool {
	b.begun = true
	r, req := b.resolver, b.resolver.request.HTTP
	timed := b.soonestTimeout()
	// A small body costs less than a second trip to the store, and leaves the verdict exact. An
	// outbound call's body is the service's own, and the call waits where a screening would refuse.
	if b.refusal == nil && r.origin.view == quota.Inbound && (req.ContentLength < 0 || req.ContentLength > body.Small) {
		b.refusal = b.screen(timed)
	}
	if b.refusal != nil {
		return false
	}
	if timed == nil {
		read()
		return true
	}
	writer, source := r.origin.writer, req.Body
	timer := time.AfterFunc(time.Until(r.deadline(timed)), func() { wrap.StopReading(writer, source) })
	defer timer.Stop()
	read()
	if !timer.Stop() {
		b.refusal = &outcome{resolution: resolution{timed: &check{rule: timed.rule}}}
		b.refusal.refuse(&quota.Verdict{Reason: quota.TimedOut})
	}
	return b.refusal == nil
}

// soonestTimeout returns the check with the shortest Timeout that applies or still may, or nil.
func (b *bodyReader) soonestTimeout() (timed *check) {
	for i := range b.resolver.checks {
		c := &b.resolver.checks[i]
		if c.rule != nil && c.timeout() > 0 && (timed == nil || c.timeout() < timed.timeout()) {
			timed = c
		}
	}
	return timed
}

// screen returns the refusal that the rules known so far would give, or nil. It spends nothing.
func (b *bodyReader) screen(timed *check) *outcome {
	r := b.resolver
	out := &outcome{resolution: resolution{checks: r.known()}}
	claim(&out.batch, out.checks)
	ctx, cancel := r.storeContext()
	defer cancel()
	v := r.limiter.pipeline.Screen(ctx, &out.batch, &quota.Budget{Context: r.ctx, Deadline: r.deadline(timed)})
	if v.Allows() {
		return nil
	}
	out.refuse(&v)
	return out
}

// Hold implements [body.Keeper].
func (b *bodyReader) Hold() *body.Hold {
	b.begun = true
	if b.hold == nil {
		l, client := b.resolver.limiter, clientip.Origin(b.resolver.request.IP)
		bits := client.BitLen()
		if client.Is6() {
			bits = l.config.IPv6Prefix
		}
		b.hold = l.bodies.Hold(netip.PrefixFrom(client, bits).Masked())
	}
	return b.hold
}

// takeHold returns what the body holds, or nil. The caller must finish the hold.
func (b *bodyReader) takeHold() *body.Hold {
	hold := b.hold
	b.hold = nil
	return hold
}

// release frees the body's hold, unless the work has taken it over.
func (b *bodyReader) release() {
	if b.hold != nil {
		b.hold.Finish(finish.Outcome{})
	}
	*b = bodyReader{}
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
