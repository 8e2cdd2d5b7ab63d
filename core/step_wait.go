package core

import (
	"time"

	"github.com/sluice/sluice/core/internal/counters"
	"github.com/sluice/sluice/core/internal/onwait"
	"github.com/sluice/sluice/core/internal/slots"
	"github.com/sluice/sluice/core/internal/turns"
)

// These steps make a request wait: for its turn, and then for its slots.

// planTurns keeps the request from reserving a turn that would come too late.
func (a *admission) planTurns() {
	for i := range a.items {
		if it := &a.items[i]; it.quota.Delays() {
			it.Span = a.patience(it).Microseconds()
		}
	}
}

// patience returns how much longer the request may wait for the item's limit.
func (a *admission) patience(it *item) time.Duration {
	left := it.quota.Patience() - a.waited
	if deadline, ok := a.ctx.Deadline(); ok {
		left = min(left, time.Until(deadline)-time.Microsecond)
	}
	if a.timed != nil {
		left = min(left, time.Until(a.deadline())-time.Microsecond)
	}
	return max(left, 0)
}

// planSlots makes the items ask for slots, behind any requests that wait for them.
func (a *admission) planSlots() {
	for i := range a.items {
		if it := &a.items[i]; it.quota.InLine() {
			queue := it.quota.Queue
			queue.Lane = it.lane
			it.mayQueue = a.limiter.slots.Plan(&it.Item, &queue)
		}
	}
}

// hasTurn reports whether the item was allowed for a later time, or would have been.
func (it *item) hasTurn() bool { return it.Result.Wait > 0 && it.quota.Delays() }

func (it *item) turn() turns.Want {
	return turns.Want{Item: &it.Item, Room: it.quota.Room, Waiting: &it.rule.state.waiting}
}

// awaitTurns waits until the last of the request's turns.
func (a *admission) awaitTurns() {
	var items []*item
	var wants []turns.Want
	var last *item
	for i := range a.items {
		if it := &a.items[i]; it.hasTurn() {
			items = append(items, it)
			wants = append(wants, it.turn())
			if last == nil || it.Wait() > last.Wait() {
				last = it
			}
		}
	}
	if last != nil && a.startWaiting(last, false) {
		a.sleep(items, wants, last.Wait())
	}
}

// sleep waits for the items' turns, of which the last is so far off.
func (a *admission) sleep(items []*item, wants []turns.Want, last time.Duration) {
	if sleep := a.limiter.config.Sleep; sleep != nil {
		a.waited += last
		sleep(a.ctx, last)
		if err := a.ctx.Err(); err != nil {
			a.cancel(err)
		}
		return
	}
	switch full, err := a.limiter.turns.Await(a.ctx, wants, onwait.From(a.ctx)); {
	case err != nil:
		a.cancel(err)
	case full >= 0:
		a.refuse(items[full], ReasonBusy, items[full].Wait())
	}
}

// awaitSlots takes the slots of a request that lacks one, or has waited for a turn.
func (a *admission) awaitSlots() {
	for i := range a.items {
		if it := &a.items[i]; it.quota.InLine() && !it.Shadow && slots.Lacks(&it.Item) && !a.startWaiting(it, it.quota.Queue.Ranked) {
			return
		}
	}
	if a.waitingSince.IsZero() {
		return
	}
	var items []*item
	var wants []slots.Want
	for i := range a.items {
		if it := &a.items[i]; it.quota.InLine() {
			items = append(items, it)
			wants = append(wants, a.want(it))
		}
	}
	bounds := slots.Stay{Start: a.waitingSince.Add(-a.stay.earlier), Deadline: a.deadline(), OnJoin: onwait.From(a.ctx), Crowded: a.stay.crowded}
	i, failure := a.limiter.slots.Acquire(a.ctx, wants, bounds)
	if failure != 0 && items[i].route != nil {
		items[i].route.Missed(items[i].rank.Priority)
	}
	switch failure {
	case slots.Busy:
		a.refuse(items[i], ReasonBusy, guessedRetry)
	case slots.Dropped:
		a.refuse(items[i], ReasonDropped, guessedRetry)
	case slots.TimedOut:
		a.decider, a.pass = nil, refusal(a.timed, ReasonTimeout, 0)
	case slots.Left:
		a.cancel(a.ctx.Err())
	default:
		a.judge()
	}
}

// A stay is a request's time among the limiter's waiters.
type stay struct {
	seat    slots.Seat
	crowded bool          // there was no place for it
	earlier time.Duration // for which it had waited before
	resume  func()        // the work of outer gates, of which this wait is no part
}

// startWaiting counts the request among the limiter's waiters, once. If there are
// too many, it refuses the request for the item and returns false, unless the
// request may yet take the place of a lower one.
func (a *admission) startWaiting(it *item, ranked bool) bool {
	if !a.waitingSince.IsZero() {
		return true
	}
	// A request that waits holds no slot, or two could each wait for the other's.
	var held []*counters.Item
	for i := range a.items {
		if a.items[i].quota.InLine() {
			held = append(held, &a.items[i].Item)
		}
	}
	a.limiter.counters.GiveBack(held)
	seat := slots.Seat{Rule: it.rule.state.id, Key: it.Key}
	a.waitingSince, a.stay = time.Now(), &stay{seat: seat, earlier: a.waited, crowded: !a.limiter.lobby.Enter(seat), resume: onwait.Pause(a.ctx)}
	if a.stay.crowded && !ranked {
		a.refuse(it, ReasonBusy, guessedRetry)
	}
	return a.pass.Allowed
}

func (a *admission) stopWaiting() {
	if !a.waitingSince.IsZero() {
		a.limiter.lobby.Leave(a.stay.seat)
		a.stay.resume()
		a.waited += time.Since(a.waitingSince)
		a.waitingSince, a.stay = time.Time{}, nil
	}
}
