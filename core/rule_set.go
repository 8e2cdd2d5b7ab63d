package core

import (
	"net/http"
	"slices"

	"github.com/sluice/sluice/core/internal/body"
	"github.com/sluice/sluice/core/internal/diag"
	"github.com/sluice/sluice/core/internal/pattern"
	"github.com/sluice/sluice/internal/httpreq"
)

// A ruleSet is the rules that may apply to a request, with what set-up can tell about them.
type ruleSet struct {
	rules []*rule
	index *pattern.Index // This indexes the rules' scopes.
	// routed is the gate's record of a request with a route. It is nil if no rule has Routes.
	routed *diag.Absence

	hasTimeouts, hasBodyKeys bool
}

func newRuleSet(rules []*rule, routed *diag.Absence) ruleSet {
	s := ruleSet{rules: rules}
	var scopes []pattern.Scope
	for _, r := range rules {
		scopes = append(scopes, r.scope)
		s.hasTimeouts = s.hasTimeouts || r.timeout > 0
		s.hasBodyKeys = s.hasBodyKeys || r.key.ReadsBody
		if len(r.Routes) > 0 {
			s.routed = routed
		}
	}
	s.index = pattern.NewIndex(scopes)
	return s
}

// find appends to matched, which is empty, the indexes of the rules whose scopes include req, under
// each method that later middleware may give req. If a method override in req's form could add rules,
// possible has all the rules that may then match.
func (s *ruleSet) find(matched []int, req *Request, log diag.Log) (_, possible []int) {
	r := req.HTTP
	if !s.index.HasPatterns() {
		return s.index.Find(matched, nil, req.Event, nil), nil
	}
	if s.routed != nil && s.routed.Note(r != nil && r.URL != nil) {
		first := s.rules[slices.IndexFunc(s.rules, func(r *rule) bool { return len(r.Routes) > 0 })]
		log.Logger().Warn("sluice: no request has had a route, so rules with Routes never apply; set Request.HTTP, or use Events or When", "rule", first.Name)
	}
	index := s.indexFor(req)
	route := req.Route
	if !index.HasExpressions && req.routeByPath() != nil {
		route = noRoute // It would match no pattern that the path does not.
	}
	matched = index.Find(matched, r, req.Event, route)
	if !index.HasMethods || r == nil || r.URL == nil {
		return matched, nil
	}
	if body.IsConnectGet(r) { // It reaches the same handler as a POST.
		return index.FindAlso(matched, r, req.Event, route, []string{http.MethodPost}), nil
	}
	if r.Method != http.MethodPost {
		return matched, nil
	}
	matched = index.FindAlso(matched, r, req.Event, route, body.Overrides(r))
	if body.IsForm(r) {
		if all := index.FindAlso(slices.Clone(matched), r, req.Event, route, httpreq.PostOverrides); len(all) > len(matched) {
			return matched, all
		}
	}
	return matched, nil
}

func noRoute() string { return "" }

// findByForm reads req's form, and adds to matched the rules of the method that it asks for.
func (s *ruleSet) findByForm(matched, possible []int, req *Request) []int {
	switch method, known := req.plain().FormOverride(); {
	case !known:
		return s.indexFor(req).AddRouted(matched, possible)
	case method != "":
		return s.indexFor(req).FindAlso(matched, req.HTTP, req.Event, req.Route, []string{method})
	}
	return matched
}

func (s *ruleSet) indexFor(req *Request) *pattern.Index {
	if s.index.WithSubtrees != nil && req.habits().Subtrees {
		return s.index.WithSubtrees
	}
	return s.index
}

// listedEvents maps each event that a gate's rules list to whether a rule that is not in shadow lists
// it.
type listedEvents map[string]bool

func listEvents(rules []*rule) (events listedEvents) {
	for _, r := range rules {
		for _, event := range r.Events {
			if events == nil {
				events = listedEvents{}
			}
			events[event] = events[event] || !r.Shadow
		}
	}
	return events
}

// countedAs returns the name under which [ByEvent] counts an event. An event that only shadow rules
// list does not change any other rule's key.
func (events listedEvents) countedAs(event string, shadow bool) string {
	if live, listed := events[event]; live || listed && shadow {
		return event
	}
	return ""
}
