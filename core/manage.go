package core

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/sluice/sluice/core/internal/keypart"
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
// replica, and return its error if it fails.
func (l *Limiter) Peek(ctx context.Context, rule string, r *Request) (Usage, error) {
	var u Usage
	b, err := l.manage(ctx, rule, r, func(b *batch, c *claim, key store.Digest, client string) error {
		u.Client, u.Limit, u.Capacity = client, c.quota.Limit, c.quota.counter.Limit.Capacity
		// Soft, so that the answer is never a refusal that the store remembers.
		b.add(c, &store.Op{Op: strategy.Op{Verb: strategy.Check, Cost: 1}, Counter: c.quota.counter, Key: key, Soft: true})
		return nil
	})
	if err != nil {
		return Usage{}, err
	}
	d := &b.results[0]
	u.Used, u.Remaining, u.RetryAfter, u.Reset = d.Used, d.Remaining, micros(d.Wait), time.UnixMicro(d.Now+untilFull(d))
	if d.Ban > 0 {
		u.BannedUntil = time.UnixMicro(d.Now + d.Ban)
	}
	switch u.Limit.form {
	case &unlimited:
		u.Capacity, u.Remaining = math.MaxInt64, math.MaxInt64
	case &concurrency:
		u.Reset = time.UnixMicro(d.Now + d.Ban) // a slot has no time
	}
	return u, nil
}

// Reset gives r's key a fresh start under the named rule: no usage, no ban and
// no record of earlier bans. Slots stay with the handlers that hold them.
func (l *Limiter) Reset(ctx context.Context, rule string, r *Request) error {
	_, err := l.manage(ctx, rule, r, func(b *batch, c *claim, key store.Digest, _ string) error {
		b.addResets(c, key)
		b.addToAll(c, key, strategy.Op{Verb: strategy.Unban})
		return nil
	})
	return err
}

// Ban bans r's key from the named rule for d, unless a longer ban is running.
// The rule need not have a Ban of its own. An [Unlimited] plan is never refused.
func (l *Limiter) Ban(ctx context.Context, rule string, r *Request, d time.Duration) error {
	_, err := l.manage(ctx, rule, r, func(b *batch, c *claim, key store.Digest, _ string) error {
		if err := checkSpan(d); err != nil {
			return fmt.Errorf("%w: its length %w", ErrInvalidBan, err)
		}
		if c.quota.form == &unlimited {
			return fmt.Errorf("%w: the limit is unlimited; use a deny list", ErrInvalidBan)
		}
		b.addToAll(c, key, strategy.Op{Verb: strategy.Ban, Span: d.Microseconds()})
		return nil
	})
	return err
}

// Unban lifts the ban on r's key under the named rule, and forgets earlier
// ones. The key keeps its usage, which [Limiter.Reset] clears as well.
func (l *Limiter) Unban(ctx context.Context, rule string, r *Request) error {
	_, err := l.manage(ctx, rule, r, func(b *batch, c *claim, key store.Digest, _ string) error {
		b.addToAll(c, key, strategy.Op{Verb: strategy.Unban})
		return nil
	})
	return err
}

// manage applies the batch that plan makes for r's key under the named rule.
func (l *Limiter) manage(ctx context.Context, name string, r *Request, plan func(*batch, *claim, store.Digest, string) error) (*batch, error) {
	var req Request
	if r != nil {
		req = *r
	}
	b := new(batch)
	c, key, client, err := l.resolve(name, &req)
	if err == nil {
		err = plan(b, &c, key, client)
	}
	if err == nil {
		if err = l.apply(ctx, b); err == nil {
			err = b.failure
		}
	}
	if err != nil {
		return nil, fmt.Errorf("sluice: rule %q: %w", name, err)
	}
	return b, nil
}

func (l *Limiter) resolve(name string, req *Request) (c claim, _ store.Digest, client string, _ error) {
	for r, set := range l.rules {
		if r.Name == name {
			c.rule = r
			if set.events[req.Event] {
				req.listedEvent = req.Event
			}
		}
	}
	if c.rule == nil {
		return c, store.Digest{}, "", ErrUnknownRule
	}
	l.identify(req, c.rule.needsUser, c.rule.needsPlan)
	c.quota = c.rule.quotaFor(req, &l.log)
	if req.Digest != (KeyDigest{}) {
		return c, store.Digest(req.Digest), fmt.Sprintf("#%x", req.Digest[:8]), nil
	}
	key, state := c.rule.key.append(nil, req, l.config.IPv6Prefix)
	switch {
	case req.unsure != nil:
		return c, store.Digest{}, "", fmt.Errorf("%w: %w", ErrNoKey, req.unsure)
	case state == keyAbsent:
		return c, store.Digest{}, "", fmt.Errorf("%w: the rule counts by %s, and Request.IP is not set", ErrNoKey, c.rule.Key)
	}
	var digest store.Digest
	l.digest(&digest, key)
	return c, digest, keypart.Label(key), nil
}
