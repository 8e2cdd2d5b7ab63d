package admin

import (
	"cmp"
	"encoding/hex"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sluice/sluice/core"
)

const pageSize = 100

// An override is an item of api/overrides or api/changes.
type override struct {
	Action   core.Action `json:"action"`
	Rule     string      `json:"rule,omitempty"`
	Client   string      `json:"client"`
	Limit    string      `json:"limit,omitempty"`
	Time     time.Time   `json:"time"`
	Until    time.Time   `json:"until,omitzero"`
	Operator string      `json:"operator"`
	Replica  string      `json:"replica"`
	// Query names the override in a request to clear, undeny or unban.
	Query query `json:"query"`
}

func (h *Handler) describeOverride(o *core.Override) override {
	s := override{Action: o.Action, Rule: o.Rule, Client: o.Client, Time: o.At, Until: o.Until, Operator: o.Operator, Replica: o.Replica}
	if o.Action == core.ActionLimit && o.Limit != (core.Limit{}) {
		s.Limit = o.Limit.String()
	}
	switch {
	case o.Rule == "":
		s.Query = query{Entry: o.Client}
	case o.Digest == core.KeyDigest{}:
		s.Client = everyClient
		s.Query = query{Rule: o.Rule, Everyone: true}
	default:
		s.Client = h.names.of(o.Digest, o.Client)
		s.Query = query{Rule: o.Rule, Digest: hex.EncodeToString(o.Digest[:])}
	}
	if o.Action == core.ActionBan {
		s.Query.RuleLimit = limitText(o.Limit)
	}
	return s
}

// overrideList is the answer of api/overrides.
type overrideList struct {
	Total     int        `json:"total"` // Total counts the matches on all pages.
	Overrides []override `json:"overrides"`
	Next      int        `json:"next_offset,omitempty"`
	// WholeRules has the limits for every client, whatever the page and the filters.
	WholeRules []override `json:"whole_rules"`
	// LocalCopy says that the store has failed, and the list is the one that this replica enforces.
	LocalCopy bool `json:"local_copy,omitempty"`
}

func (h *Handler) listOverrides(r *http.Request) (*overrideList, *problem) {
	params := r.URL.Query()
	offset, err := strconv.Atoi(cmp.Or(params.Get("offset"), "0"))
	if err != nil || offset < 0 {
		return nil, problemf(http.StatusBadRequest, "the offset must be a whole number, from 0 up")
	}
	action := core.Action(params.Get("action"))
	match := strings.ToLower(strings.TrimSpace(params.Get("match")))
	if !slices.Contains([]core.Action{"", core.ActionLimit, core.ActionDeny, core.ActionBan}, action) {
		return nil, problemf(http.StatusBadRequest, "the action must be limit, deny or ban")
	}
	all, err := h.limiter.Overrides(r.Context())
	if err != nil && params.Get("fallback") != "true" {
		return nil, h.problemOf(err, "the overrides cannot be listed")
	}

	list := &overrideList{Overrides: []override{}, WholeRules: []override{}, LocalCopy: err != nil}
	for i := range all {
		o := &all[i]
		if o.Action == core.ActionLimit && o.Digest == (core.KeyDigest{}) {
			list.WholeRules = append(list.WholeRules, h.describeOverride(o))
		}
		if action != "" && o.Action != action || match != "" && !h.mentions(o, match) {
			continue
		}
		if list.Total >= offset && len(list.Overrides) < pageSize {
			list.Overrides = append(list.Overrides, h.describeOverride(o))
		}
		list.Total++
	}
	if list.Total-offset > pageSize {
		list.Next = offset + pageSize
	}
	return list, nil
}

// mentions reports whether o's rule, client or operator contains text, which is in lower case.
func (h *Handler) mentions(o *core.Override, text string) bool {
	fields := []string{o.Rule, cmp.Or(h.names.find(o.Digest), o.Client, everyClient), o.Operator}
	return slices.ContainsFunc(fields, func(field string) bool { return strings.Contains(strings.ToLower(field), text) })
}

// changeList is the answer of api/changes.
type changeList struct {
	Changes []override `json:"changes"`
}

func (h *Handler) listChanges(r *http.Request) (*changeList, *problem) {
	all, err := h.limiter.Changes(r.Context())
	if err != nil {
		return nil, h.problemOf(err, "other replicas' changes cannot be listed")
	}
	list := &changeList{make([]override, len(all))}
	for i := range all {
		list.Changes[i] = h.describeOverride(&all[i])
	}
	return list, nil
}
