package admin

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strings"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/internal/limits"
	"github.com/sluice/sluice/core/internal/quantity"
)

const (
	everyClient = "every client"
	inDoubt     = "the change may not hold on every replica; check it once the store is back"
)

// changeLimit sets or clears the limit of the key that q names, or of every client.
func (h *Handler) changeLimit(ctx context.Context, q *query, c *change) *problem {
	k, failure := h.limitTarget(ctx, q, c)
	if failure != nil {
		return failure
	}
	var limit core.Limit
	if c.Action == core.ActionLimit {
		limit, failure = newLimit(q.Limit, k)
		if failure != nil {
			return failure
		}
		c.Limit = limit.String()
	}
	switch {
	case q.Confirm:
	case q.Everyone || k.rule != nil && isCrowd(k.rule):
		return h.askToConfirm(limitEffect(q, c, k, limit))
	case c.Action == core.ActionLimit && mayRestart(k, limit):
		return h.askToConfirm(restartEffect(c, k, limit))
	}
	if c.Action == core.ActionLimit {
		return h.problemOf(h.limiter.SetLimit(ctx, q.Rule, k.request, limit, q.length), inDoubt)
	}
	return h.problemOf(h.limiter.ClearLimit(ctx, q.Rule, k.request), inDoubt)
}

// newLimit reads a limit for k. A bare number is k's present limit with that count.
func newLimit(text string, k *key) (core.Limit, *problem) {
	if count, err := quantity.ParseCount(strings.TrimSpace(text)); err == nil {
		if failure := k.checkSure(); failure != nil {
			return core.Limit{}, failure
		}
		terms, err := limits.Parse(limitText(k.usage.Limit))
		if err != nil || terms.Strategy.Bare {
			return core.Limit{}, problemf(http.StatusBadRequest, `a number alone cannot change the limit %q; write a whole limit, such as "%d/1m"`, k.usage.Limit, count)
		}
		terms.Count = count
		text = terms.String()
	}
	limit, err := core.ParseLimit(text)
	if err != nil {
		return limit, problemf(http.StatusBadRequest, "%s", withoutPrefix(err))
	}
	return limit, nil
}

// mayRestart reports whether k may have usage that limit would not take over.
func mayRestart(k *key, limit core.Limit) bool {
	switch {
	case limit == core.Unlimited():
		return false
	case k.checkSure() != nil:
		return true
	}
	return counterOf(limit) != counterOf(k.usage.Limit) && (k.usage.Used > 0 || k.guessesLimit())
}

// limitTarget returns the key that q names. The key for every client has no request, and its usage has
// only the limit. The key has no rule if the rule has gone and left an override to be cleared.
func (h *Handler) limitTarget(ctx context.Context, q *query, c *change) (*key, *problem) {
	rule, _, gone := h.ruleNamed(q.Rule)
	switch {
	case q.Everyone && (len(q.Key) > 0 || q.Digest != "" || q.Plan != "" || q.RuleLimit != ""):
		return nil, problemf(http.StatusBadRequest, `give "everyone" or a key, not both`)
	case gone != nil && (c.Action != core.ActionClear || !q.Everyone && q.Digest == ""):
		return nil, gone
	case q.Everyone && c.Action == core.ActionClear:
		c.Client = everyClient
		return &key{rule: rule}, nil
	case q.Everyone:
		c.Client = everyClient
		limit, failure := h.wholeRuleLimit(ctx, rule)
		return &key{rule: rule, usage: core.Usage{Limit: limit}, ruleLimit: rule.Limit}, failure
	case c.Action == core.ActionClear && q.Digest != "":
		// Without a look-up, neither the rule nor its functions can make the change fail.
		digest, err := parseDigest(q.Digest)
		if err != nil {
			return nil, problemf(http.StatusBadRequest, "%v", err)
		}
		req := &core.Request{HTTP: blankRequest(), Digest: digest}
		c.Client = h.names.of(digest, describe(req))
		return &key{rule: rule, request: req}, nil
	}
	return h.find(ctx, q, c)
}

// wholeRuleLimit returns the rule's override for every client, or else its own Limit.
func (h *Handler) wholeRuleLimit(ctx context.Context, rule *core.Rule) (core.Limit, *problem) {
	all, err := h.limiter.Overrides(ctx)
	if err != nil {
		return core.Limit{}, h.problemOf(err, "nothing was changed")
	}
	for _, o := range all {
		if o.Action == core.ActionLimit && o.Rule == rule.Name && o.Digest == (core.KeyDigest{}) {
			return cmp.Or(o.Limit, rule.Limit), nil
		}
	}
	return rule.Limit, nil
}

// askToConfirm returns the problem that says what a sweeping change would do.
func (h *Handler) askToConfirm(effect string) *problem {
	reach := "every replica"
	if h.limiter.Stats().Shared == nil {
		reach = fmt.Sprintf("%s only, whose store is its memory", h.config.Replica)
	}
	return problemf(http.StatusPreconditionRequired, "%s This applies at once on %s.", effect, reach)
}
