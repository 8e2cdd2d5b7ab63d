package core

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/sluice/sluice/core/internal/counters"
	"github.com/sluice/sluice/core/internal/keypart"
	"github.com/sluice/sluice/core/internal/limits"
	"github.com/sluice/sluice/core/internal/overrides"
	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/strategy"
)

// Methods that act on one key, such as [Limiter.Peek], wrap these errors.
var (
	// ErrUnknownRule is for a name that no gate of the limiter has.
	ErrUnknownRule = errors.New("no gate has a rule of that name")
	// ErrNoKey is for a request from which the rule can read no key.
	ErrNoKey = errors.New("the request gives no key")
	// ErrInvalidBan is for a ban or a pause of an impossible length, or from an unlimited plan.
	ErrInvalidBan = errors.New("that ban is not possible")
	// ErrInvalidUsage is for a number that [Limiter.SetUsed] cannot set, or a rule that holds slots.
	ErrInvalidUsage = errors.New("that usage cannot be set")
)

type ruleLimitKey struct{}

// WithRuleLimit returns a context under which methods such as [Limiter.Peek] take limit as the answer
// of the rule's LimitFor. A key's count and its ban are kept under its limit, so use WithRuleLimit
// where LimitFor needs more of the real request than the caller has. [Decision.RuleLimit] gives the
// limit. The context has no effect if limit is zero or the rule has no LimitFor.
func WithRuleLimit(ctx context.Context, limit Limit) context.Context {
	return context.WithValue(ctx, ruleLimitKey{}, limit)
}

// underRuleLimit returns c under the limit from [WithRuleLimit], or c itself if no such limit applies.
func underRuleLimit(ctx context.Context, c *check) (*check, error) {
	limit, _ := ctx.Value(ruleLimitKey{}).(Limit)
	if limit == (Limit{}) || c.rule.LimitFor == nil || c.overridden {
		return c, nil
	}
	return under(c, limit.terms)
}

// under returns a copy of c with a limit that its rule's LimitFor has chosen at another time.
func under(c *check, t limits.Terms) (*check, error) {
	q, err := c.rule.quotas.Late(t, c.rule.validate)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrInvalidOverride, err)
	}
	return &check{rule: c.rule, quota: q, key: c.key}, nil
}

// itemOf returns an item with c's key and counter, from which to make operations.
func itemOf(c *check) *counters.Item {
	return &counters.Item{Op: store.Op{Counter: c.quota.Account.Main, Key: c.key.Digest}, Mode: c.quota.Mode}
}

// Reset gives r's key a fresh start under the named rule: no usage, no ban and
// no record of earlier bans. Slots stay with the handlers that hold them.
func (l *Limiter) Reset(ctx context.Context, rule string, r *Request) error {
	return l.manage(ctx, overrides.Reset, rule, r, func(c *check) ([]*counters.Item, error) {
		account := &c.quota.Account
		return append(account.Resets(itemOf(c)), account.OnAll(itemOf(c), strategy.Op{Verb: strategy.Unban})...), nil
	})
}

// Ban bans r's key from the named rule for d, unless a longer ban is running.
// The rule need not have a Ban of its own. An [Unlimited] plan is never refused.
func (l *Limiter) Ban(ctx context.Context, rule string, r *Request, d time.Duration) error {
	return l.manage(ctx, overrides.Ban, rule, r, func(c *check) ([]*counters.Item, error) { return holdBack(c, strategy.Ban, d) })
}

// Pause lets no request of r's key pass the named rule for d, unless a longer pause is running.
// Requests that may wait do so, including those that hold a reservation already, and then make new
// reservations at the rule's rate. Other requests are refused, as over the limit. The key keeps its
// usage and earns no ban. [Limiter.Unban] ends a pause.
func (l *Limiter) Pause(ctx context.Context, rule string, r *Request, d time.Duration) error {
	return l.manage(ctx, "", rule, r, func(c *check) ([]*counters.Item, error) { return holdBack(c, strategy.Pause, d) })
}

// holdBack returns the operations that ban or pause the check's key under all of its rule's limits.
func holdBack(c *check, verb strategy.Verb, d time.Duration) ([]*counters.Item, error) {
	if err := limits.CheckSpan(d); err != nil {
		return nil, fmt.Errorf("%w: its length %w", ErrInvalidBan, err)
	}
	if c.quota.IsUnlimited() {
		return nil, fmt.Errorf("%w: the limit is unlimited; use a deny list", ErrInvalidBan)
	}
	return c.quota.Account.OnAll(itemOf(c), strategy.Op{Verb: verb, Span: d.Microseconds()}), nil
}

// Unban lifts the ban or the pause on r's key under the named rule, and forgets earlier bans. The key
// keeps its usage, which [Limiter.Reset] clears as well.
func (l *Limiter) Unban(ctx context.Context, rule string, r *Request) error {
	return l.manage(ctx, overrides.Unban, rule, r, func(c *check) ([]*counters.Item, error) {
		return c.quota.Account.OnAll(itemOf(c), strategy.Op{Verb: strategy.Unban}), nil
	})
}

// A target is one key of one rule, under each limit that a change to the key concerns. The change must
// still hold when an override ends, and if LimitFor has changed its answer.
type target struct {
	client  string
	inForce *check // This is under an override if there is one, and otherwise the same as own.
	own     *check // This is under the limit from WithRuleLimit, or else the same as usual.
	usual   *check // This is under the limit that the rule itself chooses.
}

func (l *Limiter) target(ctx context.Context, name string, r *Request) (target, error) {
	l.overrides.Refresh(ctx)
	from, c, client, err := l.resolve(name, r)
	if err != nil {
		return target{}, err
	}
	usual := *c
	if c.overridden {
		usual.overridden = false
		from.chooseOwnLimit(&usual)
	}
	own, err := underRuleLimit(ctx, &usual)
	if !c.overridden {
		c = own
	}
	return target{client, c, own, &usual}, err
}

// manage applies the operations that plan makes for r's check under the named rule. It records the
// action, if an action is given and the context names an operator.
func (l *Limiter) manage(ctx context.Context, action, name string, r *Request, plan func(*check) ([]*counters.Item, error)) error {
	t, err := l.target(ctx, name, r)
	if err != nil {
		return ruleError(name, err)
	}
	c := t.inForce
	items, err := plan(c)
	if err != nil {
		return ruleError(name, err)
	}
	for _, other := range l.otherCounters(action, c, t.own, t.usual) {
		more, _ := plan(other) // The other limit may be unlimited.
		items = append(items, more...)
	}
	if err := l.counters.Manage(ctx, items); err != nil || action == "" || ctx.Value(operatorKey{}) == nil {
		return ruleError(name, err)
	}

	change := &overrides.Change{Action: action, Subject: name, Key: c.key.Digest}
	var ban time.Duration // A longer ban may be in force.
	if action == overrides.Ban {
		for _, done := range items {
			ban = max(ban, time.Duration(done.Result.Ban)*time.Microsecond)
		}
		if text, err := t.own.quota.Terms.Text(); err == nil && c.rule.LimitFor != nil {
			change.Limit = text
		}
	}
	if err := l.post(ctx, change, ban, describable(r, t.client)); err != nil {
		l.Logger().Warn("sluice: an operator's change was made, but could not be listed", "action", action, "rule", name, "error", err)
	}
	return nil
}

// otherCounters returns the candidates that an action on the check would otherwise miss. An
// action that ends a ban also gets the check under the limit that the ban was recorded with.
func (l *Limiter) otherCounters(action string, c *check, candidates ...*check) []*check {
	if c.rule.LimitFor == nil {
		return nil // Every account's family has all of the rule's own counters.
	}
	endsBan := action == overrides.Unban || action == overrides.Reset
	if t := l.overrides.BanLimit(c.rule.Name, c.key.Digest); endsBan && t.Strategy != nil {
		if banned, err := under(c, t); err == nil { // After an error, no request can have that limit now.
			candidates = append(candidates, banned)
		}
	}
	return slices.DeleteFunc(candidates, func(other *check) bool { return other.quota == c.quota })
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

// resolve finds r's key and limit under the named rule as a gate would, and describes the key.
func (l *Limiter) resolve(name string, r *Request) (_ *resolver, _ *check, client string, _ error) {
	rule, policy := l.named(name)
	if rule == nil {
		return nil, nil, "", ErrUnknownRule
	}
	from, c := l.newResolver(policy, r), &check{rule: rule}
	from.identify(rule.needsUser, rule.needsPlan)
	client, err := from.locate(c)
	return from, c, client, err
}

// newResolver returns a resolver for a request that is only asked about, and is not being served.
func (l *Limiter) newResolver(policy *compiledPolicy, r *Request) *resolver {
	from := &resolver{caller: caller{limiter: l}}
	if r != nil {
		from.request = *r
	}
	req := &from.request
	req.reader, req.events = nil, policy.events
	from.origin = origin{policy: policy, rules: &policy.all, host: keypart.NamedHost(req.HTTP, req.Parts)}
	return from
}

// locate gives c its key and its quota, and describes the key. c has its quota even after an error.
func (r *resolver) locate(c *check) (client string, _ error) {
	if digest := r.request.Digest; digest != (KeyDigest{}) {
		c.key.Digest = digest
		r.chooseLimit(c)
		return digest.label(), nil
	}
	r.readKey(c, []byte{})
	r.chooseLimit(c)
	switch {
	case c.unsure != nil:
		return "", fmt.Errorf("%w: %w", ErrNoKey, c.unsure)
	case c.key.State == keypart.Absent:
		return "", fmt.Errorf("%w: the rule counts by %s, and Request.IP is not set", ErrNoKey, c.rule.Key)
	}
	return c.client(), nil
}

func (d KeyDigest) label() string { return fmt.Sprintf("#%x", d[:8]) }
