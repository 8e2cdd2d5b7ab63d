// Package admit decides on a request's claims: it spends them as one batch, waits where their quotas
// say so, and then holds what they have taken or rolls it back. The package calls none of the user's
// functions, and leaves what is particular to a kind of limit to its [quota.Kind].
package admit

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/sluice/sluice/core/internal/charges"
	"github.com/sluice/sluice/core/internal/counters"
	"github.com/sluice/sluice/core/internal/delay"
	"github.com/sluice/sluice/core/internal/quota"
	"github.com/sluice/sluice/core/internal/respond"
	"github.com/sluice/sluice/core/internal/slots"
	"github.com/sluice/sluice/core/internal/work"
	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/strategy"
)

// A Pipeline is what all requests of one limiter share. It is safe for concurrent use.
type Pipeline struct {
	Counters *counters.Set
	Delays   *delay.Queues
	Slots    *slots.Pool
	waiters  *slots.WaiterCap
}

// New returns a pipeline in which up to maxWaiters requests wait. sleep replaces waiting for quota, unless it is nil.
func New(set *counters.Set, maxWaiters int, sleep func(context.Context, time.Duration)) *Pipeline {
	return &Pipeline{Counters: set, Delays: delay.NewQueues(set, sleep), Slots: slots.NewPool(set), waiters: slots.NewWaiterCap(maxWaiters)}
}

// A Batch is the claims of one request. It may be reset and used again.
type Batch struct {
	Claims []quota.Claim
	// Needs is the union of what the claims' quotas need.
	Needs quota.Needs

	items counters.Batch
}

// Reset empties b, and makes room for n claims.
func (b *Batch) Reset(n int) {
	b.Claims = slices.Grow(b.Claims[:0], n)
	b.items.Items = b.items.Items[:0]
	b.Needs = 0
}

// Add adds a claim, for which Reset has made room, and returns it.
func (b *Batch) Add(q *quota.Quota, key *store.Digest, cost int64) *quota.Claim {
	n := len(b.Claims)
	b.Claims = b.Claims[:n+1]
	c := &b.Claims[n]
	c.Init(q, key, cost)
	c.Index = n
	b.Needs |= q.Needs
	return c
}

// Spend applies the claims as one batch, under ctx. Even if the verdict allows the request, the
// request may still have to go through [Pipeline.Wait].
func (p *Pipeline) Spend(ctx context.Context, b *Batch, budget *quota.Budget) quota.Verdict {
	if b.Needs&(quota.NeedsPlan|quota.NeedsWarning) != 0 && b.plan(budget) {
		// If the caller leaves now, the answer is still needed: without its receipt, a reservation
		// cannot be given back without disturbing the reservations behind it.
		ctx = context.WithoutCancel(ctx)
	}
	allowed, err := p.apply(ctx, b)
	switch {
	case err != nil:
		return quota.Cancel(err)
	case allowed:
		return quota.Verdict{}
	}
	return b.judge(budget)
}

// plan lets each kind adjust its claim, and reports whether the request may wait.
func (b *Batch) plan(budget *quota.Budget) (mayWait bool) {
	for i := range b.Claims {
		if c := &b.Claims[i]; c.Quota.Kind != nil {
			c.Quota.Kind.Plan(c, budget)
			mayWait = mayWait || c.Slot.MayQueue || c.Quota.Delays()
		}
	}
	for i := 0; b.Needs&quota.NeedsWarning != 0 && i < len(b.Claims); i++ {
		// A cost that may yet be given back must not count towards a warning.
		c := &b.Claims[i]
		if t := c.Quota.Account.Thresholds; t != nil && (mayWait || c.Quota.IsOpen()) {
			c.Pending = t.Pending(&c.Item)
			b.items.Items = append(b.items.Items, c.Pending)
		}
	}
	return mayWait
}

// apply does the batch, and reports whether every claim was allowed. The error is ctx's.
func (p *Pipeline) apply(ctx context.Context, b *Batch) (allowed bool, err error) {
	for i := range b.Claims {
		c := &b.Claims[i]
		b.items.Items = append(b.items.Items, &c.Item)
		if c.BanCheck != nil {
			b.items.Items = append(b.items.Items, c.BanCheck)
		}
		if c.Quota.Needs&quota.NeedsReservation != 0 {
			c.Quota.Rule.Reservations.Ask(&c.Item)
		}
	}
	err = p.Counters.Apply(ctx, &b.items)
	if b.Needs&quota.NeedsReservation != 0 {
		b.countReservations()
	}
	if err != nil {
		return false, err
	}
	allowed = true
	for i := range b.Claims {
		c := &b.Claims[i]
		if c.Result.Ban > 0 {
			c.Quota.Account.SpreadBan(p.Counters, &c.Item)
		}
		if c.BanCheck != nil {
			charges.AdoptBan(p.Counters, &c.Item, c.BanCheck)
		}
		allowed = allowed && c.Result.Verdict == strategy.Allowed
	}
	return allowed, nil
}

// countReservations records what the claims have reserved, and shortens the waits that reservations cause.
func (b *Batch) countReservations() {
	for i := range b.Claims {
		if c := &b.Claims[i]; c.Quota.Needs&quota.NeedsReservation != 0 {
			c.Reserved = c.Quota.Rule.Reservations.Answer(&c.Item)
		}
	}
	for i := range b.Claims {
		if c := &b.Claims[i]; c.Quota.Needs&quota.NeedsReservation != 0 && !c.Slot.MayQueue && !c.Shadow {
			c.Quota.Rule.Reservations.CapWait(&c.Item)
		}
	}
}

// judge returns the refusal of the claim that holds the request back longest, if any does.
func (b *Batch) judge(budget *quota.Budget) quota.Verdict {
	var refuser *quota.Claim
	for i := range b.Claims {
		c := &b.Claims[i]
		switch verdict := c.Result.Verdict; {
		case c.Shadow || verdict == strategy.Allowed:
		case verdict == strategy.Refused && c.Slot.MayQueue && (c.Quota.IsSlot() || c.Wait() <= budget.LongestWait(c.Quota)):
		case refuser == nil || outranks(c, refuser):
			refuser = c
		}
	}
	if refuser == nil {
		return quota.Verdict{}
	}
	return refuser.Verdict()
}

// outranks reports whether a's refusal is given rather than b's. The longer refusal wins, then a ban,
// and then the first rule by name, so that the order of the rules does not matter.
func outranks(a, b *quota.Claim) bool {
	if heldBack(a) != heldBack(b) {
		return heldBack(a) > heldBack(b)
	}
	if banned := a.Result.Verdict == strategy.Banned; banned != (b.Result.Verdict == strategy.Banned) {
		return banned
	}
	return a.Quota.Account.Name < b.Quota.Account.Name
}

func heldBack(c *quota.Claim) time.Duration {
	if c.Result.Verdict == strategy.Never {
		return math.MaxInt64
	}
	return c.Wait()
}

// Screen returns the refusal that the claims would get, and leaves nothing spent. A pause that the
// request may wait out does not count as a refusal.
func (p *Pipeline) Screen(ctx context.Context, b *Batch, budget *quota.Budget) quota.Verdict {
	b.Needs &^= quota.NeedsWarning
	b.plan(budget)
	ask := func(verb strategy.Verb) quota.Verdict {
		for i := range b.Claims {
			b.Claims[i].Verb = verb
		}
		b.items.Items = nil
		defer p.RollBack(b)
		if _, err := p.apply(ctx, b); err != nil {
			return quota.Cancel(err)
		}
		return b.judge(budget)
	}
	v := ask(strategy.Check)
	if v.Allows() || MaySitOut(v.Claim, budget) {
		return quota.Verdict{}
	}
	for i := range b.Claims {
		if c := &b.Claims[i]; c.Result.Verdict == strategy.Refused && c.Counter.Limit.BanOnRefusal {
			return ask(strategy.Spend) // Only a spend starts a ban.
		}
	}
	return v
}

// RollBack gives back all that the claims have taken.
func (p *Pipeline) RollBack(b *Batch) {
	p.Counters.GiveBack(b.items.Items)
	for i := range b.Claims {
		b.Claims[i].Reserved.Release()
	}
}

// Hold gives the work what the claims' kinds must do around it.
func (b *Batch) Hold(budget *quota.Budget, w *work.Work) {
	for i := range b.Claims {
		if c := &b.Claims[i]; c.Quota.Needs&quota.NeedsHold != 0 {
			c.Quota.Kind.(quota.Holder).Hold(c, budget, w)
		}
	}
}

// Tightest returns the claim that says most about what the client may still do, or nil. That claim is
// the rate with the least left, or else a limit on slots.
func (b *Batch) Tightest() (tightest *quota.Claim) {
	for i := range b.Claims {
		c := &b.Claims[i]
		switch rate := c.Quota.IsRate(); {
		case !c.Quota.Limits() || c.Uncounted || c.Result.Verdict != strategy.Allowed:
		case tightest == nil || rate && !tightest.Quota.IsRate():
			tightest = c
		case rate == tightest.Quota.IsRate() && respond.Tighter(&c.Item, &tightest.Item):
			tightest = c
		}
	}
	return tightest
}
