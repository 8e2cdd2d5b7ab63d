package core

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/sluice/sluice/core/internal/counters"
	"github.com/sluice/sluice/core/internal/keypart"
	"github.com/sluice/sluice/core/internal/limits"
	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/strategy"
)

// Errors that [Limiter.Peek] and its kin wrap.
var (
	// ErrUnknownRule is for a name that no gate of the limiter has.
	ErrUnknownRule = errors.New("no gate has a rule of that name")
	// ErrNoKey is for a request from which the rule can read no key.
	ErrNoKey = errors.New("the request gives no key")
	// ErrInvalidBan is for a ban of an impossible length, or from an unlimited plan.
	ErrInvalidBan = errors.New("that ban is not possible")
)

// Usage is the state of one key under one rule.
type Usage struct {
	// Client describes the key as [Decision.Client] does, so that a caller can see
	// where the IP has stood in for a missing part.
	Client string
	// Limit is the rule's limit for the request's plan.
	Limit Limit
	// Capacity is the most that can be left. It and Remaining are math.MaxInt64
	// for [Unlimited].
	Capacity, Used, Remaining int64
	// Reset is when the whole quota is back. X-RateLimit-Reset rounds it up.
	Reset time.Time
	// RetryAfter is how long a request of cost 1 would have to wait.
	RetryAfter time.Duration
	// BannedUntil is zero unless the key is banned.
	BannedUntil time.Time
}

// Peek returns the usage of r's key under the named rule, and spends nothing.
//
// Peek, Reset, Ban and Unban read the key and the plan from r as a gate would,
// whatever the rule's Routes and When. With a shared store they act for every
// replica. If it fails they return its error, and change nothing.
func (l *Limiter) Peek(ctx context.Context, rule string, r *Request) (Usage, error) {
	var u Usage
	var check *counters.Item
	err := l.manage(ctx, rule, r, func(it *item, client string) ([]*counters.Item, error) {
		u.Client, u.Limit = client, Limit{it.quota.Terms}
		// Soft, so that the answer is never a refusal that is repeated from memory.
		check = it.Then(strategy.Op{Verb: strategy.Check, Cost: 1})
		check.Soft = true
		return []*counters.Item{check}, nil
	})
	if err != nil {
		return Usage{}, err
	}
	d := &check.Result
	u.Capacity, u.Used, u.Remaining = check.Counter.Limit.Capacity, d.Used, d.Remaining
	u.RetryAfter, u.Reset = check.Wait(), time.UnixMicro(check.FullAt())
	if d.Ban > 0 {
		u.BannedUntil = time.UnixMicro(d.Now + d.Ban)
	}
	if u.Limit == Unlimited() {
		u.Capacity, u.Remaining = math.MaxInt64, math.MaxInt64
	}
	return u, nil
}

// Reset gives r's key a fresh start under the named rule: no usage, no ban and
// no record of earlier bans. Slots stay with the handlers that hold them.
func (l *Limiter) Reset(ctx context.Context, rule string, r *Request) error {
	return l.manage(ctx, rule, r, func(it *item, _ string) ([]*counters.Item, error) {
		account := &it.quota.Account
		return append(account.Resets(&it.Item), account.OnAll(&it.Item, strategy.Op{Verb: strategy.Unban})...), nil
	})
}

// Ban bans r's key from the named rule for d, unless a longer ban is running.
// The rule need not have a Ban of its own. An [Unlimited] plan is never refused.
func (l *Limiter) Ban(ctx context.Context, rule string, r *Request, d time.Duration) error {
	return l.manage(ctx, rule, r, func(it *item, _ string) ([]*counters.Item, error) {
		if err := limits.CheckSpan(d); err != nil {
			return nil, fmt.Errorf("%w: its length %w", ErrInvalidBan, err)
		}
		if it.quota.IsUnlimited() {
			return nil, fmt.Errorf("%w: the limit is unlimited; use a deny list", ErrInvalidBan)
		}
		return it.quota.Account.OnAll(&it.Item, strategy.Op{Verb: strategy.Ban, Span: d.Microseconds()}), nil
	})
}

// Unban lifts the ban on r's key under the named rule, and forgets earlier
// ones. The key keeps its usage, which [Limiter.Reset] clears as well.
func (l *Limiter) Unban(ctx context.Context, rule string, r *Request) error {
	return l.manage(ctx, rule, r, func(it *item, _ string) ([]*counters.Item, error) {
		return it.quota.Account.OnAll(&it.Item, strategy.Op{Verb: strategy.Unban}), nil
	})
}

// manage applies the operations that plan makes for r's item under the named rule.
func (l *Limiter) manage(ctx context.Context, name string, r *Request, plan func(it *item, client string) ([]*counters.Item, error)) error {
	var items []*counters.Item
	it, client, err := l.resolve(name, r)
	if err == nil {
		items, err = plan(it, client)
	}
	if err == nil {
		err = l.counters.Manage(ctx, items)
	}
	if err != nil {
		return fmt.Errorf("sluice: rule %q: %w", name, err)
	}
	return nil
}

// resolve finds r's key and limit under the named rule, by the pipeline's own
// steps, and describes the key.
func (l *Limiter) resolve(name string, r *Request) (_ *item, client string, _ error) {
	a, it := &admission{limiter: l}, new(item)
	if r != nil {
		a.req = *r
	}
	req := &a.req
	for rule, policy := range l.rules {
		if rule.Name == name {
			it.rule, it.Mode = rule, rule.mode
			req.noteEvent(policy.index)
		}
	}
	if it.rule == nil {
		return nil, "", ErrUnknownRule
	}
	l.identify(req, it.rule.needsUser, it.rule.needsPlan)
	if req.Digest != (KeyDigest{}) {
		it.Key = store.Digest(req.Digest)
		a.chooseLimit(it)
		return it, fmt.Sprintf("#%x", req.Digest[:8]), nil
	}
	a.readKey(it)
	a.chooseLimit(it)
	switch {
	case req.unsure != nil:
		return nil, "", fmt.Errorf("%w: %w", ErrNoKey, req.unsure)
	case it.keyState == keypart.Absent:
		return nil, "", fmt.Errorf("%w: the rule counts by %s, and Request.IP is not set", ErrNoKey, it.rule.Key)
	}
	return it, keypart.Label(a.key(it)), nil
}
