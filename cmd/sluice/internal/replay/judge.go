package replay

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/sluice/sluice/cmd/sluice/internal/accesslog"
	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/policy"
)

// A log's extras have the names of the key parts that they give, but for the plan.
const (
	headerPart = "header:"
	routePart  = "route"
	planExtra  = "plan"
	agentExtra = headerPart + "User-Agent"
)

// Needs sets what the policy needs of each line.
func Needs(doc *policy.Document, config *accesslog.Config) {
	config.Extras, config.Omit = extrasOf(doc), accesslog.Omit{Query: true, User: !listsUsers(doc)}
	config.Forwarding = headerPart + forwardingHeader(doc)
	for _, rule := range doc.Policy.Rules {
		for _, part := range rule.Key.Sources() {
			switch kind, _, _ := strings.Cut(part, ":"); kind {
			case "user":
				config.Omit.User = false
			case "query", "param", "form", "json": // each of these looks at the query
				config.Omit.Query = false
			}
		}
	}
}

func listsUsers(doc *policy.Document) bool {
	return slices.ContainsFunc(slices.Concat(doc.Policy.Allow, doc.Policy.Deny), func(entry string) bool {
		return strings.HasPrefix(strings.ToLower(strings.TrimSpace(entry)), "user:")
	})
}

// extrasOf returns the values that the policy could use, beyond those that every log has.
func extrasOf(doc *policy.Document) []string {
	extras := []string{headerPart + forwardingHeader(doc), agentExtra}
	for _, rule := range doc.Policy.Rules {
		if len(rule.Plans) > 0 {
			extras = append(extras, planExtra)
		}
		for _, part := range rule.Key.Sources() {
			extras = append(extras, sourcesOf(part)...)
		}
	}
	slices.Sort(extras)
	return slices.Compact(extras)
}

func forwardingHeader(doc *policy.Document) string {
	return http.CanonicalHeaderKey(cmp.Or(doc.Limiter.ClientIPHeader, "X-Forwarded-For"))
}

// sourcesOf returns the extras, any of which gives a key part. There are none
// for a part that every log has, or that no log can.
func sourcesOf(part string) []string {
	switch kind, _, _ := strings.Cut(part, ":"); kind {
	case "ip", "user", "query", "event", "connection", "func":
		return nil
	case "bearer":
		return []string{part, headerPart + "Authorization"}
	case "cookie":
		return []string{part, headerPart + "Cookie"}
	}
	return []string{part}
}

// evidence is what there is to judge rules by.
type evidence struct {
	logs   []*accesslog.Log // those with requests
	router *router
	// ownRoutes says that the router has only the rules' own patterns.
	ownRoutes bool
}

// lacking names a log that records none of the extras, as "the log" if that is
// so of all. It returns "" if there is none.
func (e *evidence) lacking(extras ...string) string {
	records := func(l *accesslog.Log) bool { return slices.ContainsFunc(extras, l.Records) }
	if !slices.ContainsFunc(e.logs, records) {
		return "the log"
	}
	for _, l := range e.logs {
		if !records(l) {
			return l.Name
		}
	}
	return ""
}

// obstacles returns why the rule cannot be judged.
func (e *evidence) obstacles(rule *core.Rule, summary *policy.Summary) (reasons []string) {
	add := func(format string, args ...any) { reasons = append(reasons, fmt.Sprintf(format, args...)) }
	strategies := map[string]bool{rule.Limit.Strategy(): true}
	for _, plan := range rule.Plans {
		strategies[plan.Strategy()] = true
	}
	if strategies["concurrency"] || strategies["adaptive"] {
		add("a log does not show which requests were in flight together")
	}
	if strategies["bandwidth"] {
		add("a bandwidth limit paces bodies, and a log does not show their flow")
	}
	for _, f := range summary.Functions {
		if f.Field != "on_refuse" { // it only writes the answer
			add("its %s is the function %q, which only the service has", f.Field, f.Name)
		}
	}
	if rule.Settle {
		add("its handlers settle the cost")
	}
	if len(rule.Events) > 0 {
		add("a log does not show socket events")
	}
	for _, part := range rule.Key.Sources() {
		kind, name, _ := strings.Cut(part, ":")
		switch sources := sourcesOf(part); {
		case kind == "event" || kind == "connection":
			add("a log does not show socket events")
		case sources == nil || kind == routePart || e.lacking(sources...) == "":
		case kind != "param":
			add("%s does not record %s; if a field has it, use --field %[2]s=NAME", e.lacking(sources...), part)
		case !e.router.hasParam(name):
			add("no known route has the parameter {%s}; give one with --route", name)
		}
	}
	return slices.Compact(reasons)
}

// assumptions returns where a rule that is judged may have behaved otherwise in the service.
func (e *evidence) assumptions(rule *core.Rule) (notes []string) {
	if log := e.lacking(planExtra); len(rule.Plans) > 0 && log != "" {
		notes = append(notes, log+" records no plans, so its requests have the rule's own limit")
	}
	if slices.Contains(rule.Key.Sources(), routePart) && e.lacking(routePart) != "" && e.ownRoutes {
		notes = append(notes, "a log has no router, so each of the policy's patterns counts as one route, and all other paths as one more; "+
			"list the service's routes with --route")
	}
	if rule.Timeout > 0 {
		notes = append(notes, "no handler runs, so the timeout only cuts short a wait for quota")
	}
	return notes
}

// patterns returns the routes that the policy's rules name.
func patterns(rules []core.Rule) (all []string) {
	for _, rule := range rules {
		all = slices.Concat(all, rule.Routes, rule.Except)
	}
	return all
}

func needsRouter(rule core.Rule) bool {
	return slices.ContainsFunc(rule.Key.Sources(), func(part string) bool { return part == routePart || strings.HasPrefix(part, "param:") })
}
