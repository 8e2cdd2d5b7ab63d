package core

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/sluice/sluice/core/internal/pattern"
)

// A Route is one of a router's routes, as an adapter gives it to [Gate.Cover]. An empty Method stands
// for any method.
type Route struct{ Method, Path string }

// Coverage says which of a gate's rules apply to each of a router's routes, if the gate is mounted in
// front of the router. Its String method makes a table.
type Coverage struct {
	Routes []CoveredRoute
	// Unmatched lists the patterns that match no route, which are likely to be errors.
	Unmatched []UnmatchedPattern
}

// A CoveredRoute is a route with the names of its rules.
type CoveredRoute struct {
	Route
	Rules  []string // These apply to all of the route's requests.
	Partly []string // These apply to some requests: by When, or to some paths or methods.
}

// An UnmatchedPattern is an entry in a rule's Routes or Except.
type UnmatchedPattern struct{ Rule, Field, Pattern string }

// Cover compares the gate's rules with a router's routes. It is only for adapters: a service calls its
// adapter's Coverage function.
func (g *Gate) Cover(routes []Route) Coverage {
	routes = slices.SortedFunc(slices.Values(routes), func(a, b Route) int {
		return cmp.Or(cmp.Compare(a.Path, b.Path), cmp.Compare(a.Method, b.Method))
	})
	var c Coverage
	var parsed pattern.List
	rules := g.policy.Load().all.rules
	for _, route := range slices.Compact(routes) {
		covered := CoveredRoute{Route: route}
		p := pattern.ParseRoute(route.Method, route.Path)
		for _, r := range rules {
			switch extentOf(r, p) {
			case pattern.All:
				covered.Rules = append(covered.Rules, r.Name)
			case pattern.Some:
				covered.Partly = append(covered.Partly, r.Name)
			case pattern.None:
			}
		}
		c.Routes, parsed = append(c.Routes, covered), append(parsed, p)
	}
	for _, r := range rules {
		check := func(field string, texts []string, set pattern.List) {
			for i, p := range set {
				if !slices.ContainsFunc(parsed, func(route *pattern.Pattern) bool { return p.Cover(route) != pattern.None }) {
					c.Unmatched = append(c.Unmatched, UnmatchedPattern{r.Name, field, texts[i]})
				}
			}
		}
		check("Routes", r.Routes, r.scope.Routes)
		check("Except", r.Except, r.scope.Except)
	}
	return c
}

func extentOf(r *rule, route *pattern.Pattern) pattern.Extent {
	extent := r.scope.Cover(route)
	if r.When != nil {
		return min(extent, pattern.Some)
	}
	return extent
}

// String returns the coverage as text for people.
func (c Coverage) String() string {
	var b strings.Builder
	table := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
	for _, route := range c.Routes {
		names := slices.Clone(route.Rules)
		for _, name := range route.Partly {
			names = append(names, name+" (partly)")
		}
		_, _ = fmt.Fprintf(table, "%s\t%s\t%s\n", cmp.Or(route.Method, "*"), route.Path, cmp.Or(strings.Join(names, ", "), "no rule"))
	}
	_ = table.Flush() // Writing to a Builder cannot fail.
	for _, u := range c.Unmatched {
		fmt.Fprintf(&b, "rule %q: %s: %q matches no route\n", u.Rule, u.Field, u.Pattern)
	}
	return b.String()
}
