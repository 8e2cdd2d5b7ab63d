package core

import (
	"net/http"
	"runtime/debug"
	"sync"

	"github.com/sluice/sluice/core/internal/charges"
	"github.com/sluice/sluice/core/internal/counters"
	"github.com/sluice/sluice/core/internal/diag"
	"github.com/sluice/sluice/core/internal/finish"
	"github.com/sluice/sluice/core/internal/limits"
	"github.com/sluice/sluice/core/internal/respond"
	"github.com/sluice/sluice/core/internal/work"
)

// These steps give an allowed request's pass its things to finish. None of them refuses.

// work returns the pass's work. A pass with nothing to finish has none.
func (a *admission) work() *work.Work {
	if a.pass.work == nil {
		a.pass.work = work.New(a.limiter.counters, a.deadline())
	}
	return a.pass.work
}

// holdSlots keeps the request's slots until its work ends.
func (a *admission) holdSlots() {
	for i := range a.items {
		switch it := &a.items[i]; {
		case !it.quota.IsSlot() || !it.Result.Spent:
		case it.route != nil:
			a.holdAdaptive(it)
		default:
			a.work().Lease(a.limiter.slots).Add(&it.Item, it.rank.Tenant, &it.rule.state.slots)
		}
	}
}

// holdMeters makes the bodies pay for their bytes as they pass.
func (a *admission) holdMeters() {
	for i := range a.items {
		if it, r := &a.items[i], a.items[i].rule; it.quota.Paces() {
			a.work().Meter(it.quota.Terms.Has(limits.Upload)).Add(&it.Item, it.quota.Terms, func(refused *counters.Item) error {
				reason, retryAfter := objection(refused)
				return refusal(r, reason, retryAfter).Err()
			})
		}
	}
}

// holdCharges keeps the charges that the handler or its outcome may change, and
// those of which OnCharge or OnWarn must hear when the work ends.
func (a *admission) holdCharges() {
	for i := range a.items {
		if it := &a.items[i]; it.quota.IsOpen() || it.isReported() || it.pending != nil {
			a.addCharge(a.work().Bill(), it)
		}
	}
	for i := range a.excused {
		if it := &a.excused[i]; it.quota.IsOpen() {
			a.work().Bill().AddExcused(charges.FromContext(a.ctx), it.rule.Name, it.Key)
		}
	}
}

// holdTimeout prepares for the work's deadline.
func (a *admission) holdTimeout() {
	if a.timed == nil {
		return
	}
	t := &timeout{limiter: a.limiter}
	t.refused.Pass, t.decision, t.request = refusal(a.timed, ReasonTimeout, 0), a.timeoutDecision(), a.req.detached()
	t.decision.Request, t.decision.key = &t.request, append(t.key[:0], t.decision.key...)
	a.work().SetTimeout(t)
}

// A timeout is a [work.Timeout]: what to tell whom if the deadline passes.
type timeout struct {
	limiter  *Limiter
	refused  RefusedError
	decision Decision
	request  Request
	key      [16]byte // room for the usual one
	reported sync.Once
}

func (t *timeout) Err() error { return &t.refused }

func (t *timeout) Finish(outcome finish.Outcome) {
	if outcome.End == finish.TimedOut {
		t.report()
	}
}

func (t *timeout) report() {
	t.reported.Do(func() { t.limiter.publish(t.refused.rule, &t.decision, true) })
}

// Answer runs on a timer's goroutine, where a panic in the user's code would end the process.
func (t *timeout) Answer(w http.ResponseWriter, r *http.Request) {
	refused := t.limiter.refused(&t.refused.Pass)
	defer func() {
		if cause := recover(); cause != nil {
			if _, ok := refused.rule.state.panics.Take(diag.Period, 1); ok {
				t.limiter.Logger().Error("sluice: panic while answering a timeout", "rule", refused.Rule, "panic", cause, "stack", string(debug.Stack()))
			}
			w.WriteHeader(refused.Status)
		}
	}()
	t.report()
	respond.SetRefusalHeaders(w.Header(), 0, nil)
	refused.ServeHTTP(w, r)
}
