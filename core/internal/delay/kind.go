package delay

import (
	"github.com/sluice/sluice/core/internal/counters"
	"github.com/sluice/sluice/core/internal/quota"
	"github.com/sluice/sluice/core/internal/work"
	"github.com/sluice/sluice/core/strategy"
)

// Plan implements [quota.Kind]. It keeps the request from reserving a time that would come too late.
func (*Queues) Plan(c *quota.Claim, budget *quota.Budget) {
	c.Span = budget.LongestWait(c.Quota).Microseconds()
}

// Last returns the claim that is delayed longest, or nil if none is delayed.
func Last(claims []quota.Claim) (last *quota.Claim) {
	for i := range claims {
		if c := &claims[i]; c.IsDelayed() && (last == nil || c.Wait() > last.Wait()) {
			last = c
		}
	}
	return last
}

// Wait waits until the last of the times that the claims have reserved.
func (qs *Queues) Wait(claims []quota.Claim, budget *quota.Budget) quota.Verdict {
	var delayed []*quota.Claim
	for i := range claims {
		if claims[i].IsDelayed() {
			delayed = append(delayed, &claims[i])
		}
	}
	if delayed == nil {
		return quota.Verdict{}
	}
	return qs.Sleep(delayed, budget)
}

// Sleep waits for the longest of the claims' waits.
func (qs *Queues) Sleep(claims []*quota.Claim, budget *quota.Budget) quota.Verdict {
	ctx := budget.Context
	if qs.sleep == nil {
		return qs.await(ctx, claims, work.OnQueued(ctx))
	}
	longest := claims[0].Wait()
	for _, c := range claims {
		longest = max(longest, c.Wait())
	}
	budget.Waited += longest
	qs.sleep(ctx, longest)
	if err := ctx.Err(); err != nil {
		return quota.Cancel(err)
	}
	return quota.Verdict{}
}

// GiveUp offers back the reservations whose time has come. It does not refund them, because a new
// reservation could then coincide with one that another request still awaits.
func (qs *Queues) GiveUp(claims []quota.Claim) {
	var offers []*counters.Item
	for i := range claims {
		if c := &claims[i]; c.IsDelayed() && c.Result.Spent {
			offers = append(offers, c.Then(strategy.Op{Verb: strategy.Cancel, Cost: c.Cost, Receipt: c.Result.Receipt}))
			c.Result.Spent = false
		}
	}
	_ = qs.counters.Complete(offers...) // After a failure they are written back.
}
