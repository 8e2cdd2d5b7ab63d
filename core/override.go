package core

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"
	"unicode/utf8"

	"github.com/sluice/sluice/core/internal/access"
	"github.com/sluice/sluice/core/internal/diag"
	"github.com/sluice/sluice/core/internal/limits"
	"github.com/sluice/sluice/core/internal/overrides"
)

// ErrInvalidOverride is wrapped for a limit that does not suit its rule, an entry
// that cannot be read, or a length of time that is not possible.
var ErrInvalidOverride = errors.New("that override is not possible")

// An Action is a kind of change that an operator makes.
type Action string

// These are the actions. The last four end an earlier action, so only [Limiter.Changes] has them.
const (
	ActionLimit  Action = overrides.Limit
	ActionDeny   Action = overrides.Deny
	ActionBan    Action = overrides.Ban
	ActionClear  Action = overrides.Clear
	ActionUndeny Action = overrides.Undeny
	ActionUnban  Action = overrides.Unban
	ActionReset  Action = overrides.Reset
)

// An Override is a change that an operator has made for every replica.
type Override struct {
	Action Action
	Rule   string // Rule is "" for a denial.
	// Client is a denial's entry, or "" for every client. Otherwise it describes the
	// key, or is "#" and the start of Digest if the store has no Secret and this replica has not met the key.
	Client string
	// Digest names the key in [Request.Digest]. It is zero if there is none.
	Digest KeyDigest
	// Limit is the limit that was set. For a ban under a rule with [Rule.LimitFor], it is
	// the limit with whose count the ban is kept.
	Limit Limit
	// At is when the change was made. Until is zero if the change has no end.
	At, Until time.Time
	// Operator and Replica are as given to [WithOperator].
	Operator, Replica string
}

type (
	operatorKey struct{}
	operator    struct{ name, replica string }
)

// WithOperator returns a context under which changes are recorded as made by name, on replica.
// [Limiter.Ban], [Limiter.Unban] and [Limiter.Reset] are recorded only under such a context.
func WithOperator(ctx context.Context, name, replica string) context.Context {
	return context.WithValue(ctx, operatorKey{}, operator{diag.Clip(name), diag.Clip(replica)})
}

// SetLimit puts limit in place of the named rule's own, for r's key or, if r is nil, for
// every client. It lasts for d, or with 0 until [Limiter.ClearLimit]. It applies here on
// return, and on every replica within a second.
//
// An override for every client comes before a key's own override, and both come before
// [Rule.LimitFor]. A limit with the strategy and the window of the previous limit keeps its count.
func (l *Limiter) SetLimit(ctx context.Context, rule string, r *Request, limit Limit, d time.Duration) error {
	return l.changeLimit(ctx, rule, r, d, func(target *check, c *overrides.Change) error {
		text, err := limit.terms.Text()
		if err == nil {
			_, err = target.rule.quotas.Override(limit.terms, target.rule.validate)
		}
		c.Action, c.Limit = overrides.Limit, text
		return cmp.Or(err, checkLife(d))
	})
}

// ClearLimit ends what [Limiter.SetLimit] has set for the same rule and r, if anything.
func (l *Limiter) ClearLimit(ctx context.Context, rule string, r *Request) error {
	if r == nil || r.Digest != (KeyDigest{}) { // The rule may have been removed since.
		c := &overrides.Change{Action: overrides.Clear, Subject: rule}
		if r != nil {
			c.Key = [16]byte(r.Digest)
		}
		if l.overrides.Has(c) {
			return ruleError(rule, l.post(ctx, c, 0, ""))
		}
	}
	return l.changeLimit(ctx, rule, r, 0, func(_ *check, c *overrides.Change) error {
		c.Action = overrides.Clear
		return nil
	})
}

// changeLimit posts the change that fill makes for r's key under the named rule.
func (l *Limiter) changeLimit(ctx context.Context, name string, r *Request, d time.Duration, fill func(*check, *overrides.Change) error) error {
	target, client, err := new(check), "", error(nil)
	if r != nil {
		_, target, client, err = l.resolve(name, r)
	} else if target.rule, _ = l.named(name); target.rule == nil {
		err = ErrUnknownRule
	}
	if err != nil {
		return ruleError(name, err)
	}
	c := &overrides.Change{Subject: name, Key: target.key.Digest}
	if err := fill(target, c); err != nil {
		return ruleError(name, fmt.Errorf("%w: %w", ErrInvalidOverride, err))
	}
	return ruleError(name, l.post(ctx, c, d, describable(r, client)))
}

// describable returns client, unless client only repeats r's digest.
func describable(r *Request, client string) string {
	if r != nil && r.Digest != (KeyDigest{}) {
		return ""
	}
	return client
}

// Deny refuses an address, a network or "user:NAME" at every gate, as [Config.Deny]
// does. It lasts for d, or with 0 until [Limiter.Undeny]. It applies here on return,
// and on every replica within a second.
func (l *Limiter) Deny(ctx context.Context, entry string, d time.Duration) error {
	return l.changeDenial(ctx, overrides.Deny, entry, d)
}

// Undeny ends what [Limiter.Deny] has set for the same entry, if anything. It does
// not cut an address out of a wider network, or change [Config.Deny].
func (l *Limiter) Undeny(ctx context.Context, entry string) error {
	return l.changeDenial(ctx, overrides.Undeny, entry, 0)
}

const maxEntryLength = 1024

func (l *Limiter) changeDenial(ctx context.Context, action, text string, d time.Duration) error {
	if len(text) > maxEntryLength || !utf8.ValidString(text) {
		return fmt.Errorf("sluice: %w: an entry is text of at most %d bytes", ErrInvalidOverride, maxEntryLength)
	}
	entry, err := access.Parse(text)
	if err = cmp.Or(err, checkLife(d)); err != nil {
		return fmt.Errorf("sluice: %w: %w", ErrInvalidOverride, err)
	}
	if err := l.post(ctx, &overrides.Change{Action: action, Subject: entry.String()}, d, ""); err != nil {
		return fmt.Errorf("sluice: %s %q: %w", action, entry, err)
	}
	return nil
}

func checkLife(d time.Duration) error {
	if err := limits.CheckSpan(d); d != 0 && err != nil {
		return fmt.Errorf("its length %w", err)
	}
	return nil
}

func (l *Limiter) post(ctx context.Context, c *overrides.Change, d time.Duration, client string) error {
	by, _ := ctx.Value(operatorKey{}).(operator)
	c.Operator, c.Replica = by.name, by.replica
	return l.overrides.Post(ctx, c, d, client)
}

// Overrides returns the limits, the denials and the operators' bans that are in force, newest first.
// If the store fails, it returns an error, along with the copy that this replica goes on enforcing.
func (l *Limiter) Overrides(ctx context.Context) ([]Override, error) {
	return describeChanges(l.overrides.InForce(ctx))
}

// Changes returns the last 100 changes that were made on any replica, newest first.
func (l *Limiter) Changes(ctx context.Context) ([]Override, error) {
	return describeChanges(l.overrides.Recent(ctx))
}

func describeChanges(changes []*overrides.Change, err error) ([]Override, error) {
	if err != nil {
		err = fmt.Errorf("sluice: reading the overrides: %w", err)
	}
	all := make([]Override, len(changes))
	for i, c := range changes {
		o := Override{Action(c.Action), c.Subject, c.Client(), KeyDigest(c.Key), Limit{c.Terms}, c.At.Round(0), c.Until.Round(0), c.Operator, c.Replica}
		if o.Action == ActionDeny || o.Action == ActionUndeny {
			o.Rule, o.Client = "", c.Subject
		} else if o.Client == "" && o.Digest != (KeyDigest{}) {
			o.Client = o.Digest.label()
		}
		all[i] = o
	}
	return all, err
}
