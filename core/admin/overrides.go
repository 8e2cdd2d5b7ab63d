package admin

import (
	"context"
	"fmt"
	"net/http"
	"slices"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/internal/access"
)

const (
	everyClient = "every client"
	inDoubt     = "the change may not hold on every replica; check it once the store is back"
)

// changeLimit sets or clears the limit of the key that q names, or of every client.
func (h *Handler) changeLimit(ctx context.Context, q *query, c *change) *problem {
	var limit core.Limit
	if c.Action == core.ActionLimit {
		var err error
		if limit, err = core.ParseLimit(q.Limit); err != nil {
			return problemf(http.StatusBadRequest, "%s", withoutPrefix(err))
		}
		c.Limit = limit.String()
	}
	rule, req, failure := h.limitTarget(ctx, q, c)
	if failure != nil {
		return failure
	}
	if !q.Confirm && (q.Everyone || rule != nil && isCrowd(rule)) {
		return h.askToConfirm(limitEffect(q, c, rule, limit))
	}
	if c.Action == core.ActionLimit {
		return h.problemOf(h.limiter.SetLimit(ctx, q.Rule, req, limit, q.length), inDoubt)
	}
	return h.problemOf(h.limiter.ClearLimit(ctx, q.Rule, req), inDoubt)
}

// limitTarget returns the rule and the request that q names. The request is nil for every
// client. The rule is nil if it has gone and left an override to be cleared.
func (h *Handler) limitTarget(ctx context.Context, q *query, c *change) (*core.Rule, *core.Request, *problem) {
	rule, _, gone := h.ruleNamed(q.Rule)
	switch {
	case q.Everyone && (len(q.Key) > 0 || q.Digest != "" || q.Plan != ""):
		return nil, nil, problemf(http.StatusBadRequest, `give "everyone" or a key, not both`)
	case gone != nil && (c.Action != core.ActionClear || !q.Everyone && q.Digest == ""):
		return nil, nil, gone
	case q.Everyone:
		c.Client = everyClient
		return rule, nil, nil
	case c.Action == core.ActionClear && q.Digest != "":
		// With no look-up, neither the rule nor its functions can stand in the way.
		digest, err := parseDigest(q.Digest)
		if err != nil {
			return nil, nil, problemf(http.StatusBadRequest, "%v", err)
		}
		req := &core.Request{HTTP: blankRequest(), Digest: digest}
		c.Client = h.names.of(digest, describe(req))
		return rule, req, nil
	}
	k, failure := h.find(ctx, q, c)
	if failure != nil {
		return nil, nil, failure
	}
	return k.rule, k.request, nil
}

// changeDenial denies the address, network or user that q names, or lifts its denial.
func (h *Handler) changeDenial(ctx context.Context, q *query, c *change) *problem {
	entry, err := access.Parse(q.Entry)
	if err != nil {
		return problemf(http.StatusBadRequest, "%.128q cannot be denied; give an address, a network such as 198.51.100.0/24, or user:NAME", q.Entry)
	}
	c.Client = entry.String()
	if c.Action == core.ActionUndeny {
		if failure := h.checkDenied(ctx, c.Client); failure != nil {
			return failure
		}
	}
	if !q.Confirm && entry.Prefix.IsValid() && !entry.Prefix.IsSingleIP() {
		return h.askToConfirm(denialEffect(q, c, entry.Prefix))
	}
	if c.Action == core.ActionDeny {
		return h.problemOf(h.limiter.Deny(ctx, c.Client, q.length), inDoubt)
	}
	return h.problemOf(h.limiter.Undeny(ctx, c.Client), inDoubt)
}

// checkDenied fails unless an operator has denied that very entry. Otherwise one who
// lifts an address in a denied network would be told that it had worked.
func (h *Handler) checkDenied(ctx context.Context, entry string) *problem {
	all, err := h.limiter.Overrides(ctx)
	if err != nil {
		return h.problemOf(err, "nothing was changed")
	}
	if !slices.ContainsFunc(all, func(o core.Override) bool { return o.Action == core.ActionDeny && o.Client == entry }) {
		return problemf(http.StatusNotFound, "no operator's denial names %s; a wider network is lifted as a whole, and the service's own deny list only in its settings", entry)
	}
	return nil
}

// askToConfirm returns the problem that says what a sweeping change would do.
func (h *Handler) askToConfirm(effect string) *problem {
	reach := "every replica"
	if h.limiter.Stats().Shared == nil {
		reach = fmt.Sprintf("%s only, whose store is its memory", h.config.Replica)
	}
	return problemf(http.StatusPreconditionRequired, "%s This applies at once on %s.", effect, reach)
}
