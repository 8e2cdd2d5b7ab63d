package core

import (
	"slices"
	"sync"
	"time"

	"github.com/sluice/sluice/core/internal/charges"
	"github.com/sluice/sluice/core/internal/counters"
	"github.com/sluice/sluice/core/internal/finish"
	"github.com/sluice/sluice/core/internal/keypart"
	"github.com/sluice/sluice/core/internal/pace"
	"github.com/sluice/sluice/core/internal/slots"
)

// This file has the steps that give an allowed request's pass its things to
// finish. None of them refuses.

// held is what a pass holds while its work runs. All of it is on the list; the
// fields are for what must also take part in the work.
type held struct {
	finish.List
	lease    *slots.Lease
	down, up *pace.Meter
	bill     *charges.Bill
	timeout  *timeout
}

// hold returns what the pass holds. A pass with nothing to finish never calls it.
func (a *admission) hold() *held {
	if a.pass.held == nil {
		a.pass.held = new(held)
		a.pass.held.Start(a.deadline())
	}
	return a.pass.held
}

// holdSlots keeps the request's slots until its work ends.
func (a *admission) holdSlots() {
	var lease *slots.Lease
	for i := range a.items {
		if it := &a.items[i]; it.limit.isSlot() && it.Result.Spent {
			if lease == nil {
				lease = a.limiter.slots.NewLease()
			}
			lease.Add(&it.Item, &it.rule.state.slots)
		}
	}
	if lease != nil {
		a.hold().lease = lease
		a.hold().AtEnd(lease)
		lease.Start()
	}
}

// holdMeters makes one meter for the response's body and one for the request's.
func (a *admission) holdMeters() {
	for i := range a.items {
		it := &a.items[i]
		if !it.limit.paces() {
			continue
		}
		h, r := a.hold(), it.rule
		meter := &h.down
		if it.limit.IsUpload() {
			meter = &h.up
		}
		if *meter == nil {
			*meter = pace.NewMeter(a.limiter.counters)
			h.AtEnd(*meter)
		}
		(*meter).Add(&it.Item, it.limit.terms, func(refused *counters.Item) error {
			reason, retryAfter := objection(refused)
			return refusal(r, reason, retryAfter).Err()
		})
	}
}

// holdCharges keeps the charges that the handler or its outcome may change.
func (a *admission) holdCharges() {
	for i := range a.items {
		if it := &a.items[i]; it.limit.isOpen() {
			a.bill().Add(&it.limit.account, &it.Item, it.keyState == keypart.Whole)
		}
	}
	for i := range a.excused {
		if it := &a.excused[i]; it.limit.isOpen() {
			a.bill().AddExcused(billsOf(a.ctx), it.rule.Name, it.Key)
		}
	}
}

func (a *admission) bill() *charges.Bill {
	h := a.hold()
	if h.bill == nil {
		h.bill = charges.NewBill(a.limiter.counters)
		h.AtStatus(h.bill)
	}
	return h.bill
}

// A timeout is a request's deadline, with what to say if it passes.
type timeout struct {
	limiter  *Limiter
	deadline time.Time
	refused  RefusedError
	decision Decision
	reported sync.Once
}

// holdTimeout gives the work its deadline.
func (a *admission) holdTimeout() {
	if a.timed == nil {
		return
	}
	t := &timeout{limiter: a.limiter, deadline: a.deadline(), decision: a.timeoutDecision()}
	t.refused.Pass = refusal(a.timed, ReasonTimeout, 0)
	t.decision.Request, t.decision.key = a.req.detached(), slices.Clone(t.decision.key)
	a.hold().timeout = t
	a.hold().AtEnd(t)
}

// Finish implements [finish.Task].
func (t *timeout) Finish(outcome finish.Outcome) {
	if outcome.End == finish.TimedOut {
		t.report()
	}
}

// report tells observers and the log that the deadline has passed, once.
func (t *timeout) report() {
	t.reported.Do(func() { t.limiter.publish(t.refused.rule, &t.decision, true) })
}
