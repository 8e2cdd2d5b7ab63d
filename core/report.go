package core

import (
	"github.com/sluice/sluice/core/internal/diag"
	"github.com/sluice/sluice/core/internal/quota"
	"github.com/sluice/sluice/core/strategy"
)

// report tells the observers of each rule's decision, and the log of a refusal.
func report(from *caller, out *outcome) {
	published := false
	defer func() {
		if !published { // An observer has panicked, and nobody will get the pass.
			out.work.Done(0)
		}
	}()
	for i := range out.uncounted {
		c := &out.uncounted[i]
		reportOutright(from, c, c.fault())
	}
	switch v := &out.verdict; {
	case v.Reason == quota.Canceled:
	case v.Allows():
		reportClaims(from, out)
	case v.Reason == quota.TimedOut:
		billRefusal(from, out)
		reportClaims(from, out)
		publish(from.limiter, out.timed.rule, new(timeoutDecision(from, out)), true)
	case v.Claim == nil:
		reportOutright(from, v.check, Reason(v.Reason))
	default:
		billRefusal(from, out)
		reportClaims(from, out)
	}
	published = true
}

func reportClaims(from *caller, out *outcome) {
	observed := from.limiter.observers.Load() != nil
	for i := range out.checks {
		c, claim := &out.checks[i], &out.batch.Claims[i]
		refuses := claim == out.verdict.Claim
		logged := refuses || claim.Shadow && claim.Result.Verdict != strategy.Allowed
		if c.exempt || !observed && !logged {
			continue
		}
		var v quota.Verdict
		switch {
		case refuses:
			v = out.verdict.Verdict
		case claim.Slot.MayQueue && claim.Result.Verdict == strategy.Refused: // The rule would have let the request wait.
		case claim.Result.Verdict != strategy.Allowed:
			v = claim.Verdict()
		}
		if v.Reason == quota.Overloaded {
			claim.Slot.Sizer.Shed(claim.Rank.Priority)
		}
		var d Decision
		describe(&d, from, out, i)
		d.Allowed, d.Reason, d.RetryAfter = v.Allows(), Reason(v.Reason), v.RetryAfter
		if claim.Slot.MayQueue || claim.IsDelayed() || out.pausedBy == c.rule.state {
			d.Waited = out.waited
		}
		publish(from.limiter, c.rule, &d, logged)
	}
}

// describe fills in the fields of d that do not depend on the verdict of check i.
func describe(d *Decision, from *caller, out *outcome, i int) {
	c := &out.checks[i]
	d.Rule = c.rule.Name
	d.Shadow = c.rule.Shadow
	d.Admitted = out.verdict.Allows()
	d.Cost = c.cost
	d.Capacity, d.Remaining, d.Reset = out.batch.Claims[i].Figures()
	d.Key = c.key.Digest
	d.Request = &from.request
	d.Context = from.ctx
	d.key = c.key.Bytes
	d.reader = c.rule.key
	if !c.overridden {
		d.quota = c.quota
	}
}

// timeoutDecision returns the second decision, which the request gets if it times out.
func timeoutDecision(from *caller, out *outcome) Decision {
	d := Decision{Rule: out.timed.rule.Name, Reason: ReasonTimeout, Admitted: out.verdict.Allows(), Request: &from.request, Context: from.ctx}
	for i := range out.checks {
		if out.checks[i].rule == out.timed.rule {
			describe(&d, from, out, i)
		}
	}
	return d
}

// reportOutright publishes a refusal for which the store was not asked. c is nil for a deny list.
func reportOutright(from *caller, c *check, reason Reason) {
	d := Decision{Reason: reason, Request: &from.request, Context: from.ctx}
	var r *rule
	if c != nil {
		r = c.rule
		d.Rule, d.Shadow = r.Name, r.Shadow
	}
	publish(from.limiter, r, &d, true)
}

// publish hands d to the observers, and also to the log if log is set.
func publish(l *Limiter, r *rule, d *Decision, log bool) {
	if list := l.observers.Load(); list != nil {
		for _, o := range *list {
			o.observe(*d)
		}
	}
	if log {
		logRefusal(l, r, d)
	}
}

// logRefusal logs a sample of the refusals by r, or by the deny lists if r is nil.
func logRefusal(l *Limiter, r *rule, d *Decision) {
	message, sampler := "sluice: refused", &l.denials
	switch {
	case d.Reason == ReasonTimeout:
		message, sampler = "sluice: timed out", &r.state.timeouts
	case d.Shadow:
		message, sampler = "sluice: would have refused", &r.state.refusals
	case r != nil:
		sampler = &r.state.refusals
	}
	skipped, ok := sampler.Take(diag.Period, 1)
	if !ok {
		return
	}
	req := d.Request
	log := l.Logger().With("rule", d.Rule, "reason", string(d.Reason), "client", d.Client())
	if req.IP.IsValid() { // The key may be shared by all clients, or be only a digest.
		log = log.With("ip", req.IP.String())
	}
	if route := req.Route(); route != "" {
		log = log.With("route", diag.Clip(route))
	}
	if req.Event != "" {
		log = log.With("event", diag.Clip(req.Event))
	}
	if d.RetryAfter > 0 {
		log = log.With("retry_after", d.RetryAfter)
	}
	log.InfoContext(d.Context, message, "skipped", skipped)
	if req.HTTP != nil {
		l.clients.Refused(req.HTTP, req.IP)
	}
}
