package admin

import (
	"context"
	"net/http"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/internal/diag"
)

const actionLookup core.Action = "lookup"

// posted maps each endpoint that takes a query to the fields that the query may have.
var posted = map[core.Action][]string{
	actionLookup:      {"rule", "key", "digest", "plan", "rule_limit"},
	core.ActionReset:  {"rule", "key", "digest", "plan", "rule_limit"},
	core.ActionBan:    {"rule", "key", "digest", "plan", "rule_limit", "duration"},
	core.ActionUnban:  {"rule", "key", "digest", "plan", "rule_limit"},
	core.ActionLimit:  {"rule", "key", "digest", "plan", "rule_limit", "everyone", "limit", "duration"},
	core.ActionClear:  {"rule", "key", "digest", "plan", "rule_limit", "everyone"},
	core.ActionDeny:   {"entry", "duration"},
	core.ActionUndeny: {"entry"},
}

// servePost applies action to what r's body names, and records the action unless it is a look-up.
func (h *Handler) servePost(w http.ResponseWriter, r *http.Request, action core.Action, operator string) *problem {
	q, failure := readQuery(w, r)
	if failure != nil {
		return failure
	}
	ctx := r.Context()
	c := &change{Time: time.Now(), Action: action, Rule: diag.Clip(q.Rule), Operator: operator}
	if action != actionLookup {
		// The change is not cancelled with the request, so the log stays true if the operator leaves.
		ctx = core.WithOperator(context.WithoutCancel(ctx), operator, h.config.Replica)
		c.from = addressOf(h.limiter, r)
	}
	state, failure := h.act(ctx, q, c)
	if action != actionLookup {
		h.record(ctx, c, failure)
		h.usages.forget()
	}
	if state != nil {
		return answer(w, state, failure)
	}
	return answer(w, c, failure)
}

// act carries out c's action, and fills in c. Only an action on a key's count returns a state.
func (h *Handler) act(ctx context.Context, q *query, c *change) (_ *keyState, failure *problem) {
	// The service's own functions may panic without what its middleware leaves in a real request.
	defer func() {
		if cause := recover(); cause != nil {
			failure = problemf(http.StatusUnprocessableEntity,
				"Config.User, Config.Plan, LimitFor or a KeyFunc panicked on a request that has only a key; give every part and the plan, or let the function return its zero value: %v", cause)
		}
	}()
	if err := q.check(c.Action); err != nil {
		return nil, problemf(http.StatusBadRequest, "%v", err)
	}
	c.Duration = span(q.length)
	if q.Rule != "" && !q.Everyone {
		ctx = h.recall(ctx, q)
	}
	switch c.Action {
	case core.ActionLimit, core.ActionClear:
		return nil, h.changeLimit(ctx, q, c)
	case core.ActionDeny, core.ActionUndeny:
		return nil, h.changeDenial(ctx, q, c)
	}
	return h.actOnKey(ctx, q, c)
}

// serveGet serves one of the endpoints that only read.
func (h *Handler) serveGet(w http.ResponseWriter, r *http.Request, name string) *problem {
	switch name {
	case "fleet":
		view, failure := h.fleet(r.Context(), r.URL.Query().Get("replica"))
		return answer(w, view, failure)
	case "overrides":
		list, failure := h.listOverrides(r)
		return answer(w, list, failure)
	case "changes":
		list, failure := h.listChanges(r)
		return answer(w, list, failure)
	}
	return answer(w, h.state(), nil)
}

// answer writes body, unless there is a failure to return instead.
func answer[T any](w http.ResponseWriter, body *T, failure *problem) *problem {
	if failure == nil {
		writeJSON(w, http.StatusOK, "application/json", body)
	}
	return failure
}
