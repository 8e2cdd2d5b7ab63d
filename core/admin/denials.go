package admin

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/internal/access"
)

const noUsers = "The service has no Config.User, and no request to this replica has named a user, so this may deny nobody. " +
	"Deny an address, or look the client up and ban it."

// A userWatch notes whether any request has had a user.
type userWatch struct{ seen atomic.Bool }

func (w *userWatch) add(d *core.Decision) {
	if d.Request.User != "" && !w.seen.Load() {
		w.seen.Store(true)
	}
}

// changeDenial denies the address, network or user that q names, or lifts its denial.
func (h *Handler) changeDenial(ctx context.Context, q *query, c *change) *problem {
	if c.Action == core.ActionDeny {
		if failure := h.checkOnePart(q.Entry); failure != nil {
			return failure
		}
	}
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
	if c.Action == core.ActionUndeny {
		return h.problemOf(h.limiter.Undeny(ctx, c.Client), inDoubt)
	}
	if entry.User != "" && !h.users.seen.Load() && !h.limiter.Stats().FindsUsers {
		c.Warning = noUsers
	}
	return h.problemOf(h.limiter.Deny(ctx, c.Client, q.length), inDoubt)
}

// checkDenied fails unless an operator has denied exactly this entry. Otherwise an operator who lifts
// the denial of an address in a denied network would be told that it had worked.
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

// checkOnePart fails if entry has a further part of a key, as a client that is pasted from a log may.
// "user:ada ip=192.0.2.9" would be a user's name that nobody has.
func (h *Handler) checkOnePart(entry string) *problem {
	parts := []string{"ip", "user", "route"} // A log line has these, whatever the key.
	for _, r := range h.limiter.Stats().Rules {
		parts = append(parts, r.Rule.Key.Parts()...)
	}
	for i, word := range strings.Fields(entry) {
		if name, _, ok := strings.Cut(word, "="); ok && i > 0 && slices.Contains(parts, name) {
			return problemf(http.StatusBadRequest, "%.128q has several parts, and a denial takes one; give either an address or user:NAME", entry)
		}
	}
	return nil
}
