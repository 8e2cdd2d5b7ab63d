package core

import (
	"runtime/debug"
	"slices"
	"sync/atomic"

	"github.com/sluice/sluice/core/internal/diag"
	"github.com/sluice/sluice/core/internal/keypart"
)

// A rule is reported when this many requests have lacked its key and none has had it.
const missingKeyPatience = 100

// ruleLog is what has been logged of one rule.
type ruleLog struct {
	refusals, timeouts, panics   diag.Sampler
	plan, limit, absent, missing diag.Once
	keyFound                     atomic.Bool
	keyMisses                    atomic.Int64
}

// logRefusal logs a sample of the refusals by r, or by the deny lists if that is nil.
func (l *Limiter) logRefusal(r *rule, d *Decision) {
	message, sampler := "sluice: refused", &l.denials
	switch {
	case d.Reason == ReasonTimeout:
		message, sampler = "sluice: timed out", &r.state.log.timeouts
	case d.Shadow:
		message, sampler = "sluice: would have refused", &r.state.log.refusals
	case r != nil:
		sampler = &r.state.log.refusals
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

// noteKey notes how much of the rule's key a request had, and warns of a key that is never there.
func (r *rule) noteKey(state keypart.State, log diag.Log) {
	seen := &r.state.log
	switch {
	case state == keypart.Absent:
		if seen.absent.First() {
			log.Logger().Warn(`sluice: refusing a request with neither its key nor an IP; set Request.IP, or behind a Unix socket trust "unix"`, "rule", r.Name, "key", r.Key.String())
		}
	case seen.keyFound.Load():
	case state == keypart.Whole:
		seen.keyFound.Store(true)
	default:
		misses := seen.keyMisses.Add(1)
		if misses < missingKeyPatience || !seen.missing.First() {
			return
		}
		message := "sluice: no request has had the rule's key, so it counts by IP"
		if slices.Contains(r.key.Parts, keypart.User) {
			message += "; set Config.User, and mount the rule after authentication"
		}
		log.Logger().Warn(message, "rule", r.Name, "key", r.Key.String())
	}
}

func (r *rule) warnOfPlan(plan string, log diag.Log) {
	if r.state.log.plan.First() {
		log.Logger().Warn("sluice: a plan is not in the rule's Plans, so it gets the rule's Limit", "rule", r.Name, "plan", diag.Clip(plan))
	}
}

func (r *rule) warnOfLimit(err error, log diag.Log) {
	if r.state.log.limit.First() {
		log.Logger().Warn("sluice: LimitFor returned an invalid limit, so Plans or Limit applies", "rule", r.Name, "error", err)
	}
}

func (r *rule) logPanic(cause any, log diag.Log) {
	if _, ok := r.state.log.panics.Take(diag.Period, 1); ok {
		log.Logger().Error("sluice: panic while answering a timeout", "rule", r.Name, "panic", cause, "stack", string(debug.Stack()))
	}
}
