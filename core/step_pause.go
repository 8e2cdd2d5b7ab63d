package core

import (
	"github.com/sluice/sluice/core/internal/counters"
	"github.com/sluice/sluice/core/internal/turns"
	"github.com/sluice/sluice/core/strategy"
)

// A paused key refuses like any other. A request that may wait then sleeps until the
// pause ends, and goes through the steps again.

// heedPauses refuses a request that has waited, if one of its keys has been paused meanwhile.
// What it has taken in a line needs no check, as it has only just got that.
func (a *admission) heedPauses() {
	if a.waitingSince.IsZero() {
		return
	}
	var items []*item
	var checks counters.Batch
	for i := range a.items {
		if it := &a.items[i]; it.quota.Limits() && !it.quota.InLine() {
			check := it.Then(strategy.Op{Verb: strategy.Check})
			check.Soft = true
			items, checks.Items = append(items, it), append(checks.Items, check)
		}
	}
	if err := a.limiter.counters.Apply(a.ctx, &checks); err != nil {
		a.cancel(err)
	}
	for i, check := range checks.Items {
		if a.pass.Allowed && check.Result.Paused {
			a.giveUpTurns()
			d := &items[i].Result
			d.Verdict, d.Wait, d.Ban, d.Paused, d.Remaining = strategy.Paused, check.Result.Ban, check.Result.Ban, true, 0
			a.refuse(items[i], ReasonLimit, items[i].Wait())
		}
	}
	if a.err != nil {
		a.giveUpTurns()
	}
}

// giveUpTurns offers back the turns that have come. After a plain refund, a new turn
// could coincide with one that is still awaited.
func (a *admission) giveUpTurns() {
	var offers []*counters.Item
	for i := range a.items {
		if it := &a.items[i]; it.hasTurn() && it.Result.Spent {
			offers = append(offers, it.Then(strategy.Op{Verb: strategy.Cancel, Cost: it.Cost, Receipt: it.Result.Receipt}))
			it.Result.Spent = false
		}
	}
	_ = a.limiter.counters.Complete(offers...) // after a failure they are written back
}

// sitsOutPause reports true, once the pause is over, if that is why the request
// has been refused and it may wait so long.
func (a *admission) sitsOutPause() bool {
	it := a.decider
	if a.pass.Allowed || a.reading.refuser != nil {
		return false
	}
	if a.stopWaiting(); !a.maySitOut(it) {
		return false
	}
	a.giveBack()
	a.pass.Allowed, a.paused, it.Result.Wait = true, it.rule.state, it.Result.Ban
	if a.startWaiting(it, false) {
		a.sleep([]*item{it}, []turns.Want{it.turn()}, it.Wait())
	}
	a.stopWaiting()
	return a.pass.Allowed
}

// maySitOut reports whether the item, if there is one, is paused for no longer than the request may wait.
func (a *admission) maySitOut(it *item) bool {
	return it != nil && it.Result.Verdict == strategy.Paused && it.Wait() <= a.patience(it)
}
