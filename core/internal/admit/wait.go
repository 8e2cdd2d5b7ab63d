package admit

import (
	"time"

	"github.com/sluice/sluice/core/internal/counters"
	"github.com/sluice/sluice/core/internal/delay"
	"github.com/sluice/sluice/core/internal/quota"
	"github.com/sluice/sluice/core/internal/slots"
	"github.com/sluice/sluice/core/internal/work"
	"github.com/sluice/sluice/core/strategy"
)

// Wait makes a request wait until its delays have passed, and then until it has its slots.
func (p *Pipeline) Wait(b *Batch, budget *quota.Budget, requote slots.Requote) quota.Verdict {
	cause, ranked := delay.Last(b.Claims), false
	if cause == nil {
		cause = slots.FirstLacking(b.Claims)
		if cause == nil {
			return quota.Verdict{}
		}
		ranked = cause.Quota.Queue.Ranked
	}
	// A request that waits holds no slot, or two requests could each wait for the other's slot.
	p.Slots.Release(b.Claims)
	return p.asWaiter(cause, ranked, budget, func(bounds slots.Bounds) quota.Verdict {
		v := p.Delays.Wait(b.Claims, budget)
		if v.Allows() {
			v = p.Slots.Wait(b.Claims, budget, bounds, requote)
		}
		if v.Allows() {
			v = b.judge(budget)
		}
		if v.Allows() {
			v = p.checkPauses(b, budget)
		}
		return v
	})
}

// asWaiter runs wait with the request counted among the limiter's waiters. If there are too many
// waiters, the claim that causes the wait refuses the request, unless the request is ranked and may
// displace a lower request.
func (p *Pipeline) asWaiter(cause *quota.Claim, ranked bool, budget *quota.Budget, wait func(slots.Bounds) quota.Verdict) quota.Verdict {
	start, key := time.Now(), slots.WaiterKey{Rule: cause.Quota.Rule.ID, Key: cause.Key}
	overCap := !p.waiters.Enter(key)
	defer p.waiters.Leave(key)
	if overCap && !ranked {
		return cause.Refuse(quota.Busy, quota.GuessedRetry)
	}
	defer work.Pause(budget.Context)() // This wait is no part of the work of outer gates.
	defer func() { budget.Waited += time.Since(start) }()
	return wait(slots.Bounds{Start: start.Add(-budget.Waited), OverCap: overCap})
}

// checkPauses refuses a request that has waited, if one of its keys has been paused meanwhile. What
// the request has taken in a queue needs no check, because the store has only just allowed it.
// The checks also bring the claims' usage up to date, as it includes what has lapsed during the wait.
func (p *Pipeline) checkPauses(b *Batch, budget *quota.Budget) quota.Verdict {
	var claims []*quota.Claim
	var checks counters.Batch
	for i := range b.Claims {
		if c := &b.Claims[i]; c.Quota.Limits() && !c.Quota.InQueue() {
			claims = append(claims, c)
			checks.Items = append(checks.Items, c.Look())
		}
	}
	if err := p.Counters.Apply(budget.Context, &checks); err != nil {
		p.Delays.GiveUp(b.Claims)
		return quota.Cancel(err)
	}
	for i, check := range checks.Items {
		if check.Result.Paused {
			p.Delays.GiveUp(b.Claims)
			claims[i].Result.Wait = 0
			claims[i].Result.SetBan(&check.Result)
			return claims[i].Verdict()
		}
		claims[i].Result.Used = claims[i].UsedAsOf(check, claims[i].Result.Used)
	}
	return quota.Verdict{}
}

// SitOut waits for the end of the pause that has refused c, for which [MaySitOut] is true. If
// the verdict allows the request, the request must start again.
func (p *Pipeline) SitOut(c *quota.Claim, budget *quota.Budget) quota.Verdict {
	c.Result.Wait = c.Result.Ban
	return p.asWaiter(c, false, budget, func(slots.Bounds) quota.Verdict { return p.Delays.Sleep([]*quota.Claim{c}, budget) })
}

// MaySitOut reports whether c, which may be nil, was refused for a pause that the request may wait out.
func MaySitOut(c *quota.Claim, budget *quota.Budget) bool {
	return c != nil && c.Result.Verdict == strategy.Paused && c.Wait() <= budget.LongestWait(c.Quota)
}
