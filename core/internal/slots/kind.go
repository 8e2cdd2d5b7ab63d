package slots

import (
	"math/rand/v2"
	"net/http"

	"github.com/sluice/sluice/core/internal/counters"
	"github.com/sluice/sluice/core/internal/quota"
	"github.com/sluice/sluice/core/internal/work"
	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/strategy"
	"github.com/sluice/sluice/internal/wrap"
)

// Plan implements [quota.Kind].
func (p *Pool) Plan(c *quota.Claim, _ *quota.Budget) { p.PlanInLane(c, c.Quota.Queue.Lane) }

// PlanInLane makes the claim ask for a new slot. If the claim may queue for the slot, its refusal does
// not stop the batch. A claim never takes a slot ahead of the requests that wait in its lane.
func (p *Pool) PlanInLane(c *quota.Claim, lane int64) {
	c.Receipt = 1 + rand.Int64N(1<<52) // The receipt names the slot.
	q := &c.Quota.Queue
	waiting := p.queues.ahead(&c.Item, lane)
	if waiting > 0 {
		c.Verb = strategy.Check
	}
	c.Slot.MayQueue = q.Room > 0 && (waiting < q.Room || q.Displaces())
	c.Soft = c.Soft || c.Slot.MayQueue
}

// Hold implements [quota.Holder]. It keeps the claim's slot until the work ends.
func (p *Pool) Hold(c *quota.Claim, _ *quota.Budget, w *work.Work) {
	if !c.Quota.IsSlot() || !c.Result.Spent {
		return
	}
	lease, ok := w.Connection.(*Lease)
	if !ok {
		lease = p.NewLease()
		w.Connection = lease
		w.AtEnd(lease)
	}
	lease.Add(c)
}

// Wrap implements [work.Wrapper]. A connection that is hijacked keeps the slots until it is closed.
func (l *Lease) Wrap(w http.ResponseWriter, _ *http.Request) http.ResponseWriter {
	l.hijacks.Holder = l
	return wrap.Around(w, &l.hijacks)
}

// FirstLacking returns the first claim that has come out of its batch without its slot, or nil.
func FirstLacking(claims []quota.Claim) *quota.Claim {
	for i := range claims {
		c := &claims[i]
		if c.Quota.InQueue() && !c.Shadow && (c.Result.Verdict == strategy.Refused || c.Verb == strategy.Check) {
			return c
		}
	}
	return nil
}

// Release gives back whatever the claims hold that is acquired through a queue.
func (p *Pool) Release(claims []quota.Claim) {
	var held []*counters.Item
	for i := range claims {
		if claims[i].Quota.InQueue() {
			held = append(held, &claims[i].Item)
		}
	}
	p.counters.GiveBack(held)
}

// A Requote returns the quota that a waiting claim's rule would choose now, or nil if the rule no
// longer limits the request.
type Requote func(*quota.Claim) *quota.Quota

// Wait takes all the claims' slots at once, and waits in a queue for whichever is lacking. Even if the
// verdict allows the request, the claims' results may hold a refusal that no wait can end.
func (p *Pool) Wait(claims []quota.Claim, budget *quota.Budget, bounds Bounds, requote Requote) quota.Verdict {
	var queued []*quota.Claim
	var demands []demand
	for i := range claims {
		if c := &claims[i]; c.Quota.InQueue() {
			queued = append(queued, c)
			demands = append(demands, newDemand(c, requote))
		}
	}
	bounds.deadline = budget.Deadline
	bounds.onJoin = work.OnQueued(budget.Context)
	i, reason := p.acquire(budget.Context, demands, bounds)
	if reason == "" {
		return quota.Verdict{}
	}
	if c := queued[i]; c.Slot.Sizer != nil {
		c.Slot.Sizer.Missed(c.Rank.Priority)
	}
	switch reason {
	case quota.Canceled:
		return quota.Cancel(budget.Context.Err())
	case quota.TimedOut:
		return quota.Verdict{Reason: reason}
	}
	return queued[i].Refuse(reason, quota.GuessedRetry)
}

func newDemand(c *quota.Claim, requote Requote) demand {
	d := demand{Item: &c.Item, Queue: c.Quota.Queue, Rank: c.Rank, waiting: &c.Quota.Rule.Waiting}
	d.capacity = func() (*store.Counter, int64) { return capacity(c, requote(c)) }
	c.Slot.Queued = true
	if sizer := c.Slot.Sizer; sizer != nil {
		d.Queue = sizer.Queue(d.Queue, c.Rank.Priority)
		_, d.Lane = sizer.Slots(c.Quota.Account.Main)
	}
	return d
}

// capacity returns the counter and the lane that a waiting claim has under q. If q has another
// counter, the claim keeps its last limit.
func capacity(c *quota.Claim, q *quota.Quota) (_ *store.Counter, lane int64) {
	switch {
	case q == nil:
		lifted := *c.Counter
		lifted.Limit.N = strategy.MaxCount
		lifted.Limit.Capacity = strategy.MaxCount
		return &lifted, strategy.MaxCount
	case q.Account.Main.Name() == c.Counter.Name():
		c.Quota = q
	}
	if c.Slot.Sizer != nil {
		return c.Slot.Sizer.Slots(c.Quota.Account.Main)
	}
	return c.Quota.Account.Main, c.Quota.Queue.Lane
}
