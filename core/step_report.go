package core

import (
	"github.com/sluice/sluice/core/internal/diag"
	"github.com/sluice/sluice/core/strategy"
)

// This is the end of the pipeline, which every request reaches: observers
// and the log hear of the verdict.

// report publishes each item's decision to the observers, and a refusal to the log.
func (a *admission) report() {
	if !a.pass.Allowed {
		a.billRefusal()
	}
	observed := a.limiter.observers.Load() != nil
	published := false
	defer func() {
		if !published { // an observer has panicked, and nobody will get the pass
			a.pass.Done(0)
		}
	}()
	for i := range a.items {
		it := &a.items[i]
		refuses := it == a.decider && !a.pass.Allowed
		logged := refuses || it.Shadow && it.Result.Verdict != strategy.Allowed
		if it.exempt || !observed && !logged {
			continue
		}
		var d Decision
		a.describe(&d, it)
		d.Reason, d.RetryAfter = objection(&it.Item)
		if refuses {
			d.Reason, d.RetryAfter = a.pass.Reason, a.pass.RetryAfter
		} else if it.mayQueue && it.Result.Verdict == strategy.Refused {
			d.Reason, d.RetryAfter = "", 0 // it would have let the request wait
		}
		d.Reason, d.RetryAfter = it.reword(d.Reason, d.RetryAfter)
		if d.Reason == ReasonOverloaded {
			it.rule.state.adaptive.CountShed(it.rank.Priority)
		}
		d.Allowed = d.Reason == ""
		if it.mayQueue || it.hasTurn() || a.paused == it.rule.state {
			d.Waited = a.waited
		}
		a.limiter.publish(it.rule, &d, logged)
	}
	if a.pass.Reason == ReasonTimeout {
		d := a.timeoutDecision()
		a.limiter.publish(a.timed, &d, true)
	}
	published = true
}

// describe fills in what a decision says of any verdict on the item.
func (a *admission) describe(d *Decision, it *item) {
	d.Rule, d.Shadow, d.Admitted, d.Cost = it.rule.Name, it.Shadow, a.pass.Allowed, it.Cost
	d.Capacity, d.Remaining, d.Reset = it.figures()
	d.Key, d.key, d.reader = KeyDigest(it.Key), a.key(it), it.rule.key
	d.Request, d.Context = &a.req, a.ctx
	if !it.overridden {
		d.quota = it.quota
	}
}

// timeoutDecision returns the second decision, which the request gets if it times out.
func (a *admission) timeoutDecision() Decision {
	d := Decision{Rule: a.timed.Name, Reason: ReasonTimeout, Admitted: a.pass.Allowed, Request: &a.req, Context: a.ctx}
	for i := range a.items {
		if it := &a.items[i]; it.rule == a.timed {
			a.describe(&d, it)
		}
	}
	return d
}

// reportOutright publishes an objection for which the store was not asked.
func (a *admission) reportOutright(r *rule, reason Reason) {
	d := Decision{Reason: reason, Request: &a.req, Context: a.ctx}
	if r != nil {
		d.Rule, d.Shadow = r.Name, r.mode.Shadow
	}
	a.limiter.publish(r, &d, true)
}

// publish hands d to the observers, and a refusal to the log if it is worth a line.
func (l *Limiter) publish(r *rule, d *Decision, log bool) {
	if list := l.observers.Load(); list != nil {
		for _, o := range *list {
			o.observe(*d)
		}
	}
	if log {
		l.logRefusal(r, d)
	}
}

// warnOfChurn says, once, that the rule's LimitFor keeps starting new counters.
func (a *admission) warnOfChurn(r *rule) {
	if r.quotas.Churns() && r.state.churn.First() {
		a.limiter.Logger().Warn("sluice: LimitFor keeps returning new windows, and each starts a new count, so the rule may limit nothing; "+
			"return a constant window, such as core.Calendar with StartDay for a customer's own month, or use SetLimit for a limit that ends on a date", "rule", r.Name)
	}
}

// logRefusal logs a sample of the refusals by r, or by the deny lists if that is nil.
func (l *Limiter) logRefusal(r *rule, d *Decision) {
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
	if req.IP.IsValid() { // the key may be everyone's, or a digest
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
