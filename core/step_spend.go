package core

import (
	"context"
	"math"
	"net/http"
	"slices"
	"time"

	"github.com/sluice/sluice/core/internal/counters"
	"github.com/sluice/sluice/core/internal/respond"
	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/strategy"
)

// This step asks the store, and makes one verdict of its answers.

// spend applies all the items as one batch.
func (a *admission) spend() {
	ctx := a.ctx
	if a.limiter.counters.HasShared() && a.mayHalfClose() {
		ctx = context.WithoutCancel(a.ctx)
		if deadline, ok := a.ctx.Deadline(); ok {
			var cancel context.CancelFunc
			ctx, cancel = context.WithDeadline(ctx, deadline)
			defer cancel()
		}
	}
	for i := range a.items {
		it := &a.items[i]
		a.batch.Items = append(a.batch.Items, &it.Item)
		if it.reserves() {
			it.rule.state.reservations.Ask(&it.Item)
		}
		if it.banCheck != nil {
			a.batch.Items = append(a.batch.Items, it.banCheck)
		}
		if it.mayQueue || it.quota.Delays() {
			// If the caller leaves now, the answer is still needed: only with the turn's
			// receipt can it be given back without disturbing those behind it.
			ctx = context.WithoutCancel(a.ctx)
		}
	}
	if a.lag > 0 {
		ctx = store.WithSince(ctx, time.Now().Add(-a.lag))
	}
	err := a.limiter.counters.Apply(ctx, &a.batch)
	for i := range a.items {
		if it := &a.items[i]; it.reserves() {
			it.reserved = it.rule.state.reservations.Answer(&it.Item)
		}
	}
	if err != nil {
		a.cancel(err)
		return
	}
	for i := range a.items {
		if it := &a.items[i]; it.reserves() && !it.mayQueue {
			it.rule.state.reservations.CapWait(&it.Item)
		}
		if it := &a.items[i]; it.Result.Ban > 0 {
			it.quota.Account.SpreadBan(a.limiter.counters, &it.Item)
		}
		if a.overridable {
			a.adoptBan(&a.items[i])
		}
	}
	a.judge()
}

// reserves reports whether the item's cost is a reservation.
func (it *item) reserves() bool { return it.rule.Settle && it.quota.IsRate() }

// mayHalfClose reports whether the request's context can be canceled while its client
// still waits for the answer: net/http takes the end of an HTTP/1 client's data for its leaving.
func (a *admission) mayHalfClose() bool {
	r := a.req.HTTP
	return r != nil && a.call == nil && r.ProtoMajor == 1 && a.ctx.Value(http.ServerContextKey) != nil
}

// judge refuses the request for the item that holds it back longest, or else
// finds the item with the least left.
func (a *admission) judge() {
	var refuser, tightest *item
	for i := range a.items {
		switch it := &a.items[i]; {
		case it.Shadow:
		case it.Result.Verdict == strategy.Allowed:
			if it.hasFigures() && (tightest == nil || it.tighter(tightest)) {
				tightest = it
			}
		case it.Result.Verdict == strategy.Refused && it.mayQueue && (it.quota.IsSlot() || it.Wait() <= a.patience(it)):
		case refuser == nil || it.outranks(refuser):
			refuser = it
		}
	}
	a.decider = tightest
	if refuser != nil {
		reason, retryAfter := objection(&refuser.Item)
		a.refuse(refuser, reason, retryAfter)
	}
}

// hasFigures reports whether the item's result tells a client what is left.
func (it *item) hasFigures() bool { return !it.Uncounted && (it.quota.IsRate() || it.quota.IsSlot()) }

// tighter reports whether it says more than other of what the client may still do.
func (it *item) tighter(other *item) bool {
	if it.quota.IsRate() != other.quota.IsRate() {
		return it.quota.IsRate()
	}
	return respond.Tighter(&it.Item, &other.Item)
}

// outranks reports whether the item's refusal is the one to give, rather than other's: the
// longer, then a ban, and then the first by name, so that the order of the rules does not matter.
func (it *item) outranks(other *item) bool {
	if it.heldBack() != other.heldBack() {
		return it.heldBack() > other.heldBack()
	}
	if banned := it.Result.Verdict == strategy.Banned; banned != (other.Result.Verdict == strategy.Banned) {
		return banned
	}
	return it.rule.Name < other.rule.Name
}

// heldBack returns how long the item's refusal lasts.
func (it *item) heldBack() time.Duration {
	if it.Result.Verdict == strategy.Never {
		return math.MaxInt64
	}
	return it.Wait()
}

// objection explains the item's result. The reason is "" if it was allowed.
func objection(it *counters.Item) (_ Reason, retryAfter time.Duration) {
	switch it.Result.Verdict {
	case strategy.Allowed:
		return "", 0
	case strategy.Never:
		return ReasonNeverFits, 0
	case strategy.Banned:
		return ReasonBanned, it.Wait()
	case strategy.Paused:
		return ReasonLimit, it.Wait()
	case strategy.Refused:
		if it.IsSlot() {
			return ReasonBusy, it.Wait()
		}
		return ReasonLimit, it.Wait()
	}
	return ReasonStore, guessedRetry
}

// refuse refuses the request for one of its items.
func (a *admission) refuse(it *item, reason Reason, retryAfter time.Duration) {
	reason, retryAfter = it.reword(reason, retryAfter)
	a.decider, a.pass = it, refusal(it.rule, reason, retryAfter)
}

// refuseOutright refuses the request before the store has been asked, for a rule
// or, if that is nil, for the gate.
func (a *admission) refuseOutright(r *rule, reason Reason) {
	a.items, a.pass = a.items[:0], refusal(r, reason, 0)
	if unsure := a.req.unsure; unsure != nil && r != nil {
		a.pass.Status, a.pass.Message = unsure.Status, "The request cannot be counted: "+unsure.Cause+"."
	}
	if reason == ReasonBusy {
		a.pass.RetryAfter = guessedRetry
	}
	a.reportOutright(r, reason)
}

// cancel ends a request whose context has ended. It has no verdict to report.
func (a *admission) cancel(err error) {
	a.decider, a.pass, a.err = nil, refusal(nil, ReasonCanceled, 0), err
}

// giveBack sees to it that a refused request has spent nothing. One that has timed
// out in a queue keeps its charges, as it would in its handler.
func (a *admission) giveBack() {
	for i := range a.items {
		a.items[i].reserved.Release()
	}
	if a.pass.Reason == ReasonTimeout {
		return
	}
	a.limiter.counters.GiveBack(a.batch.Items)
	for i := range a.excused {
		a.excused[i].excuse.GiveBack()
	}
	a.excused = slices.Delete(a.excused, 0, len(a.excused))
	if a.err != nil {
		a.items = a.items[:0]
	}
}

// setFigures gives the pass the figures of the item that it speaks of.
func (a *admission) setFigures() {
	p := &a.pass
	switch it := a.decider; {
	case it != nil:
		p.Rule = it.rule.Name
		p.Capacity, p.Remaining, p.Reset = it.figures()
	case p.Allowed:
		p.Capacity, p.Remaining = math.MaxInt64, math.MaxInt64
	}
}

// figures returns the item's result as the headers give it.
func (it *item) figures() (capacity, remaining int64, reset time.Time) {
	switch {
	case it.quota.IsUnlimited():
		return math.MaxInt64, math.MaxInt64, reset
	case it.Uncounted:
		return 0, 0, reset
	case it.quota.IsRate() || it.Result.Ban > 0:
		reset = time.Unix(respond.Reset(&it.Item), 0)
	}
	return it.Counter.Limit.Capacity, it.Result.Remaining, reset
}
