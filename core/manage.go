package core

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/sluice/sluice/core/internal/counters"
	"github.com/sluice/sluice/core/internal/keypart"
	"github.com/sluice/sluice/core/internal/limits"
	"github.com/sluice/sluice/core/internal/outgoing"
	"github.com/sluice/sluice/core/internal/overrides"
	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/strategy"
)

// Errors that [Limiter.Peek] and its kin wrap.
var (
	// ErrUnknownRule is for a name that no gate of the limiter has.
	ErrUnknownRule = errors.New("no gate has a rule of that name")
	// ErrNoKey is for a request from which the rule can read no key.
	ErrNoKey = errors.New("the request gives no key")
	// ErrInvalidBan is for a ban or a pause of an impossible length, or from an unlimited plan.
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
	// BannedUntil is zero unless the key is banned, and PausedUntil unless it is paused.
	BannedUntil, PausedUntil time.Time
	// Denied and Allowed say that the request's IP or user is on such a list, or is
	// denied by [Limiter.Deny]. Overridden says that Limit is from [Limiter.SetLimit].
	Denied, Allowed, Overridden bool
}

type ruleLimitKey struct{}

// WithRuleLimit returns a context under which [Limiter.Peek] and its kin take limit as the
// answer of the rule's LimitFor. A key's count and its ban are kept under its limit, so use
// it where LimitFor needs more of the real request than the caller has. [Decision.RuleLimit]
// gives the limit. It has no effect if limit is zero or the rule has no LimitFor.
func WithRuleLimit(ctx context.Context, limit Limit) context.Context {
	return context.WithValue(ctx, ruleLimitKey{}, limit)
}

// underRuleLimit returns the item under the limit from [WithRuleLimit], or as it is if that does not apply.
func (it *item) underRuleLimit(ctx context.Context) (*item, error) {
	limit, _ := ctx.Value(ruleLimitKey{}).(Limit)
	if limit == (Limit{}) || it.rule.LimitFor == nil || it.overridden {
		return it, nil
	}
	return it.under(limit.terms)
}

// under returns a copy of the item with a limit that its rule's LimitFor has chosen at another time.
func (it *item) under(t limits.Terms) (*item, error) {
	q, err := it.rule.quotas.Late(t, func(t limits.Terms) error { _, err := it.rule.checkLimit(t); return err })
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrInvalidOverride, err)
	}
	other := *it
	other.quota, other.Counter, other.overridden = q, q.Account.Main, false
	other.Local = other.Local || q.IsAdaptive()
	return &other, nil
}

// Peek returns the usage of r's key under the named rule, and spends nothing.
//
// Peek, Reset, Ban, Pause and Unban read the key and the plan from r as a gate would,
// whatever the rule's Routes and When. With a shared store they act for every
// replica. If it fails they return its error, and change nothing.
func (l *Limiter) Peek(ctx context.Context, rule string, r *Request) (Usage, error) {
	l.overrides.Freshen(ctx)
	a, check, client, err := l.resolve(rule, r)
	if err == nil {
		check, err = check.underRuleLimit(ctx)
	}
	if err == nil {
		// Soft, so that the answer is never a refusal that is repeated from memory.
		check.Op.Op, check.Soft = strategy.Op{Verb: strategy.Check, Cost: 1}, true
		items := []*counters.Item{&check.Item}
		if check.banCheck != nil {
			items = append(items, check.banCheck)
		}
		err = l.counters.Manage(ctx, items)
	}
	if err != nil {
		return Usage{}, ruleError(rule, err)
	}
	check.heedBanCheck()
	d, u := &check.Result, Usage{Client: client, Limit: Limit{check.quota.Terms}, Overridden: check.overridden}
	u.Denied, u.Allowed = a.isDenied(), a.isAllowed() && !check.rule.IgnoreAllow
	u.Capacity, u.Used, u.Remaining = check.Counter.Limit.Capacity, d.Used, d.Remaining
	u.RetryAfter, u.Reset = check.Wait(), time.UnixMicro(check.FullAt())
	if d.Paused {
		u.PausedUntil = time.UnixMicro(d.Now + d.Ban)
	} else if d.Ban > 0 {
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
	return l.manage(ctx, overrides.Reset, rule, r, func(it *item) ([]*counters.Item, error) {
		account := &it.quota.Account
		return append(account.Resets(&it.Item), account.OnAll(&it.Item, strategy.Op{Verb: strategy.Unban})...), nil
	})
}

// Ban bans r's key from the named rule for d, unless a longer ban is running.
// The rule need not have a Ban of its own. An [Unlimited] plan is never refused.
func (l *Limiter) Ban(ctx context.Context, rule string, r *Request, d time.Duration) error {
	return l.manage(ctx, overrides.Ban, rule, r, func(it *item) ([]*counters.Item, error) { return it.holdBack(strategy.Ban, d) })
}

// Pause lets no request of r's key pass the named rule for d, unless a longer pause is
// running. Requests that may wait do so, those that hold a turn already among them, and
// then take new turns at the rule's rate. The others are refused, as over the limit.
// The key keeps its usage and earns no ban. [Limiter.Unban] ends a pause.
func (l *Limiter) Pause(ctx context.Context, rule string, r *Request, d time.Duration) error {
	return l.manage(ctx, "", rule, r, func(it *item) ([]*counters.Item, error) { return it.holdBack(strategy.Pause, d) })
}

// holdBack returns the operations that ban or pause the item's key under all of its rule's limits.
func (it *item) holdBack(verb strategy.Verb, d time.Duration) ([]*counters.Item, error) {
	if err := limits.CheckSpan(d); err != nil {
		return nil, fmt.Errorf("%w: its length %w", ErrInvalidBan, err)
	}
	if it.quota.IsUnlimited() {
		return nil, fmt.Errorf("%w: the limit is unlimited; use a deny list", ErrInvalidBan)
	}
	return it.quota.Account.OnAll(&it.Item, strategy.Op{Verb: verb, Span: d.Microseconds()}), nil
}

// Unban lifts the ban or the pause on r's key under the named rule, and forgets earlier
// ones. The key keeps its usage, which [Limiter.Reset] clears as well.
func (l *Limiter) Unban(ctx context.Context, rule string, r *Request) error {
	return l.manage(ctx, overrides.Unban, rule, r, func(it *item) ([]*counters.Item, error) {
		return it.quota.Account.OnAll(&it.Item, strategy.Op{Verb: strategy.Unban}), nil
	})
}

// manage applies the operations that plan makes for r's item under the named rule,
// and records the action, if there is one and it is an operator's.
func (l *Limiter) manage(ctx context.Context, action, name string, r *Request, plan func(*item) ([]*counters.Item, error)) error {
	l.overrides.Freshen(ctx)
	a, it, client, err := l.resolve(name, r)
	if err != nil {
		return ruleError(name, err)
	}
	// The change must still hold when an override ends, and if LimitFor has changed its answer.
	usual := *it
	if it.overridden {
		a.overridable, usual.overridden = false, false
		a.chooseLimit(&usual)
	}
	own, err := usual.underRuleLimit(ctx)
	if err != nil {
		return ruleError(name, err)
	}
	if !it.overridden {
		it = own
	}
	items, err := plan(it)
	if err != nil {
		return ruleError(name, err)
	}
	for _, other := range l.otherCounters(action, it, own, &usual) {
		more, _ := plan(other) // its limit may be unlimited
		items = append(items, more...)
	}
	if err := l.counters.Manage(ctx, items); err != nil || action == "" || ctx.Value(operatorKey{}) == nil {
		return ruleError(name, err)
	}

	c := &overrides.Change{Action: action, Subject: name, Key: it.Key}
	var ban time.Duration // a longer one may stand
	if action == overrides.Ban {
		for _, done := range items {
			ban = max(ban, time.Duration(done.Result.Ban)*time.Microsecond)
		}
		if text, err := own.quota.Terms.Text(); err == nil && it.rule.LimitFor != nil {
			c.Limit = text
		}
	}
	if err := l.post(ctx, c, ban, describable(r, client)); err != nil {
		l.Logger().Warn("sluice: an operator's change was made, but could not be listed", "action", action, "rule", name, "error", err)
	}
	return nil
}

// otherCounters returns the candidates that an action on the item would otherwise miss. An
// action that ends a ban also gets the item under the limit that the ban was recorded with.
func (l *Limiter) otherCounters(action string, it *item, candidates ...*item) []*item {
	if it.rule.LimitFor == nil {
		return nil // every account's family has all of the rule's own counters
	}
	endsBan := action == overrides.Unban || action == overrides.Reset
	if t := l.overrides.BanLimit(it.rule.Name, it.Key); endsBan && t.Strategy != nil {
		if banned, err := it.under(t); err == nil { // otherwise no request can have that limit now
			candidates = append(candidates, banned)
		}
	}
	return slices.DeleteFunc(candidates, func(other *item) bool { return other.quota == it.quota })
}

func ruleError(name string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("sluice: rule %q: %w", name, err)
}

// named returns a rule of that name and its policy, or nils.
func (l *Limiter) named(name string) (found *rule, in *compiledPolicy) {
	for r, policy := range l.rules {
		if r.Name == name {
			found, in = r, policy
		}
	}
	return found, in
}

// resolve finds r's key and limit under the named rule, by the pipeline's own
// steps, and describes the key.
func (l *Limiter) resolve(name string, r *Request) (_ *admission, _ *item, client string, _ error) {
	a, it := &admission{limiter: l, overridable: true}, new(item)
	if r != nil {
		a.req = *r
	}
	req := &a.req
	if it.rule, a.policy = l.named(name); it.rule == nil {
		return nil, nil, "", ErrUnknownRule
	}
	it.Mode, a.host = it.rule.mode, outgoing.HostOf(req.HTTP, req.Parts)
	req.noteEvent(a.policy.index)
	a.findClient(it.rule.needsUser, it.rule.needsPlan)
	if req.Digest != (KeyDigest{}) {
		it.Key = store.Digest(req.Digest)
		a.chooseLimit(it)
		return a, it, req.Digest.label(), nil
	}
	a.readKey(it)
	a.chooseLimit(it)
	switch {
	case req.unsure != nil:
		return nil, nil, "", fmt.Errorf("%w: %w", ErrNoKey, req.unsure)
	case it.keyState == keypart.Absent:
		return nil, nil, "", fmt.Errorf("%w: the rule counts by %s, and Request.IP is not set", ErrNoKey, it.rule.Key)
	}
	return a, it, it.rule.key.Label(a.key(it)), nil
}

func (d KeyDigest) label() string { return fmt.Sprintf("#%x", d[:8]) }
