package core

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/sluice/sluice/core/internal/charges"
	"github.com/sluice/sluice/core/internal/counters"
	"github.com/sluice/sluice/core/strategy"
)

// Usage is the state of one key under one rule.
type Usage struct {
	// Rule is the rule's name.
	Rule string
	// Client describes the key as [Decision.Client] does, so that a caller can see
	// where the IP has stood in for a missing part.
	Client string
	// Limit is the rule's limit for the request's plan.
	Limit Limit
	// Capacity is the most that can be left. Capacity and Remaining are math.MaxInt64 for [Unlimited].
	// Used is 0 under that limit and under a limit of 0, though the store keeps any earlier count.
	Capacity, Used, Remaining int64
	// Reset is when the whole quota is back. X-RateLimit-Reset rounds it up.
	Reset time.Time
	// RetryAfter is how long a request of cost 1 would have to wait.
	RetryAfter time.Duration
	// BannedUntil is zero unless the key is banned, and PausedUntil unless it is paused.
	BannedUntil, PausedUntil time.Time
	// Denied and Allowed say that the request's IP or user is on such a list, or is
	// denied by [Limiter.Deny]. Overridden says that Limit is from [Limiter.SetLimit].
	Denied, Allowed, Overridden bool
}

// Peek returns the usage of r's key under the named rule, and spends nothing.
//
// Peek, SetUsed, Reset, Ban, Pause and Unban read the key and the plan from r as a gate would, whatever
// the rule's Routes and When. With a shared store they act for every replica. If the store fails they
// return its error, and change nothing.
func (l *Limiter) Peek(ctx context.Context, rule string, r *Request) (Usage, error) {
	l.overrides.Refresh(ctx)
	from, c, client, err := l.resolve(rule, r)
	if err == nil {
		c, err = underRuleLimit(ctx, c)
	}
	if err != nil {
		return Usage{}, ruleError(rule, err)
	}
	query := newUsageQuery(c, client)
	if err := l.counters.Manage(ctx, query.appendItems(nil)); err != nil {
		return Usage{}, ruleError(rule, err)
	}
	return query.usage(from), nil
}

// Usage returns what [Limiter.Peek] would for each of the gate's rules that applies to r, in the gate's
// order. It makes one call to the store, and spends nothing.
//
// A rule applies by its Routes, Except, Events and When, even if the client is on an allow list or a deny
// list. Shadow rules are included. The error wraps [ErrNoKey] if the gate would refuse r for lack of a
// key. Usage ignores [WithRuleLimit], which speaks for one rule.
func (g *Gate) Usage(ctx context.Context, r *Request) ([]Usage, error) {
	l, policy := g.limiter, g.policy.Load()
	l.overrides.Refresh(ctx)
	from := l.newResolver(policy, r)
	from.identify(policy.needsUser || l.overrides.HasUsers(), policy.needsPlan)
	from.match(false)

	var queries []usageQuery
	var items []*counters.Item
	for i := range from.checks {
		c := &from.checks[i]
		if c.rule.repeated && slices.ContainsFunc(queries, func(q usageQuery) bool { return q.check.rule.state == c.rule.state }) {
			continue // A request pays once for a rule's name.
		}
		client, err := from.locate(c)
		switch {
		case err == nil || c.quota.IsUnlimited(): // An unlimited limit needs no key.
			query := newUsageQuery(c, client)
			queries = append(queries, query)
			items = query.appendItems(items)
		case !c.rule.Shadow:
			return nil, ruleError(c.rule.Name, err)
		}
	}
	if err := l.counters.Manage(ctx, items); err != nil {
		return nil, fmt.Errorf("sluice: reading the usage: %w", err)
	}
	usages := make([]Usage, len(queries))
	for i, query := range queries {
		usages[i] = query.usage(from)
	}
	return usages, nil
}

// A usageQuery reads the usage of one check's key.
type usageQuery struct {
	check    *check
	client   string
	look     *counters.Item
	banCheck *counters.Item // This is nil unless an override has moved the key to another counter.
}

func newUsageQuery(c *check, client string) usageQuery {
	q := usageQuery{check: c, client: client, look: itemOf(c).Look()} // A look is never answered from the cache of refusals.
	q.look.Cost = 1
	if c.overridden {
		q.banCheck = c.rule.quotas.Base.Account.BanCheck(q.look)
	}
	return q
}

func (q usageQuery) appendItems(items []*counters.Item) []*counters.Item {
	if q.banCheck == nil {
		return append(items, q.look)
	}
	return append(items, q.look, q.banCheck)
}

// usage returns the answer, once the query's items have been applied.
func (q usageQuery) usage(from *resolver) Usage {
	charges.HeedBan(q.look, q.banCheck)
	c, d := q.check, &q.look.Result
	u := Usage{
		Rule: c.rule.Name, Client: q.client, Limit: Limit{c.quota.Terms}, Overridden: c.overridden,
		Denied: from.isDenied(), Allowed: from.isAllowed() && !c.rule.IgnoreAllow,
		Capacity: q.look.Counter.Limit.Capacity, Used: d.Used, Remaining: d.Remaining,
		RetryAfter: q.look.Wait(), Reset: time.UnixMicro(q.look.FullAt()),
	}
	if d.Paused {
		u.PausedUntil = time.UnixMicro(d.Now + d.Ban)
	} else if d.Ban > 0 {
		u.BannedUntil = time.UnixMicro(d.Now + d.Ban)
	}
	if c.quota.IsUnlimited() {
		u.Capacity, u.Remaining = math.MaxInt64, math.MaxInt64
	}
	return u
}

// SetUsed replaces the usage of r's key under the named rule, as if the key had spent used just now and
// nothing before. Use it to restore a quota from a ledger. used may be above the limit. The change is
// atomic, so calls from several replicas do not add up.
//
// SetUsed calls no hook, and keeps a ban or a pause. The shares in [Rule.WarnAt] that used has reached
// count as warned of, and the others can be warned of again. Under an override it also sets the count of
// the rule's own limit. An [Unlimited] limit has no count to set.
//
// The error wraps [ErrInvalidUsage] if used is negative or above 10^15, or if the rule holds slots.
func (l *Limiter) SetUsed(ctx context.Context, rule string, r *Request, used int64) error {
	if used < 0 || used > strategy.MaxCount {
		return ruleError(rule, fmt.Errorf("%w: it must be from 0 to %d, and is %d", ErrInvalidUsage, int64(strategy.MaxCount), used))
	}
	t, err := l.target(ctx, rule, r)
	if err != nil {
		return ruleError(rule, err)
	}
	checks := []*check{t.inForce}
	if t.own.quota.Account.Main.Hash() != t.inForce.quota.Account.Main.Hash() {
		checks = append(checks, t.own)
	}
	var items []*counters.Item
	for _, c := range checks {
		if c.quota.IsSlot() {
			return ruleError(rule, fmt.Errorf("%w: the rule holds slots, which only requests in flight can use", ErrInvalidUsage))
		}
		more, err := c.quota.Account.PlanUsage(ctx, l.counters, itemOf(c), used)
		if err != nil {
			return ruleError(rule, err)
		}
		items = append(items, more...)
	}
	return ruleError(rule, l.counters.Manage(ctx, items))
}
