package replay

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"github.com/sluice/sluice/core"
)

// A router stands in for the one that a log lacks. A request takes the most
// specific pattern that it matches. It is a [core.Source].
type router struct {
	routes []route
	// gate has a rule for each route, so that patterns match as they do in rules.
	gate  *core.Gate
	taken *route
}

type route struct {
	pattern, path string
	segments      []string
}

func newRouter(patterns []string) (*router, error) {
	r := new(router)
	for _, pattern := range slices.Compact(slices.Sorted(slices.Values(patterns))) {
		path := strings.TrimSpace(pattern[max(strings.IndexByte(pattern, '/'), 0):])
		r.routes = append(r.routes, route{pattern, path, segmentsOf(path)})
	}
	slices.SortStableFunc(r.routes, func(a, b route) int {
		return slices.CompareFunc(a.segments, b.segments, func(a, b string) int { return cmp.Compare(breadth(a), breadth(b)) })
	})
	rules := make([]core.Rule, len(r.routes))
	for i := range r.routes {
		route := &r.routes[i]
		rules[i] = core.Rule{Name: fmt.Sprint(i), Limit: core.Unlimited(), Routes: []string{route.pattern}, When: func(*core.Request) bool {
			r.taken = cmp.Or(r.taken, route)
			return false
		}}
	}
	limiter, err := core.New(core.Config{})
	if err == nil {
		r.gate, err = limiter.Gate(rules...)
	}
	return r, err
}

func segmentsOf(path string) []string {
	return strings.FieldsFunc(path, func(r rune) bool { return r == '/' })
}

// breadth orders a literal before a parameter, and that before a wildcard.
func breadth(segment string) int {
	switch {
	case strings.HasSuffix(segment, "...}") || strings.Contains(segment, "*") && !strings.Contains(segment, "{"):
		return 2
	case strings.HasPrefix(segment, ":") || strings.Contains(segment, "{"):
		return 1
	}
	return 0
}

// indexOfParam returns the segment that is wholly the parameter, or -1.
func (r *route) indexOfParam(name string) int {
	return slices.IndexFunc(r.segments, func(s string) bool {
		return len(s) > 1 && (s[0] == ':' && s[1:] == name ||
			s[0] == '{' && strings.HasSuffix(s, "}") && (s[1:len(s)-1] == name || strings.HasPrefix(s[1:], name+":")))
	})
}

func (r *router) hasParam(name string) bool {
	return slices.ContainsFunc(r.routes, func(r route) bool { return r.indexOfParam(name) >= 0 })
}

// match finds the route that Route and Param then speak of.
func (r *router) match(req *http.Request) {
	r.taken = nil
	_, _ = r.gate.Enter(context.Background(), &core.Request{HTTP: req, IP: netip.IPv4Unspecified()}) // that context never ends
}

func (r *router) Route(*http.Request) (string, bool) {
	if r.taken == nil {
		return "", true
	}
	return r.taken.path, true
}

func (r *router) Param(req *http.Request, name string) (string, bool) {
	if r.taken != nil {
		if i, segments := r.taken.indexOfParam(name), segmentsOf(req.URL.Path); 0 <= i && i < len(segments) {
			return segments[i], true
		}
	}
	return "", true
}

func (*router) Value(any) any { return nil }
