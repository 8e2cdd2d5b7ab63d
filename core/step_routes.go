package core

import (
	"net/http"
	"slices"

	"github.com/sluice/sluice/core/internal/body"
	"github.com/sluice/sluice/core/internal/pattern"
)

// This is the part of match that only a gate with Routes or Except has.

func (r *rule) hasRoutes() bool { return len(r.Routes) > 0 }

// watchRoutes warns once of rules with Routes in a gate that gets no HTTP requests.
func (a *admission) watchRoutes() {
	if !a.policy.routed.Note(a.req.HTTP != nil && a.req.HTTP.URL != nil) {
		return
	}
	first := a.policy.rules[slices.IndexFunc(a.policy.rules, (*rule).hasRoutes)]
	a.limiter.Logger().Warn("sluice: no request has had a route, so rules with Routes never apply; set Request.HTTP, or use Events or When", "rule", first.Name)
}

// findByRoute looks the request up, under each method that later middleware may give it.
func (a *admission) findByRoute() {
	req, index := &a.req, a.policy.index
	if a.policy.routed != nil {
		a.watchRoutes()
	}
	if index.WithSubtrees != nil && req.habits().Subtrees {
		index = index.WithSubtrees
	}
	a.matched = index.Find(a.matched, req.HTTP, req.Event, req.Route)
	r := req.HTTP
	if !index.HasMethods || r == nil || r.URL == nil || r.Method != http.MethodPost {
		return
	}
	a.matched = index.FindAlso(a.matched, r, req.Event, req.Route, body.Overrides(r))
	if !body.IsForm(r) {
		return
	}
	// The form is read only if it could make a difference.
	all := index.FindAlso(slices.Clone(a.matched), r, req.Event, req.Route, pattern.FormMethods)
	if len(all) == len(a.matched) {
		return
	}
	switch method, known := req.plain().FormOverride(); {
	case !known:
		a.matched = index.AddRouted(a.matched, all)
	case method != "":
		a.matched = index.FindAlso(a.matched, r, req.Event, req.Route, []string{method})
	}
}
