package pattern

import (
	"net/http"
	"path"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/httpreq"
)

// A List is a list of patterns.
type List []*Pattern

// A Scope says where a rule applies. Each field that is not empty narrows the scope.
type Scope struct {
	Routes, Except List
	Events         []string
}

// An Index finds the scopes that a request is in. The time of a look-up depends on the request and on
// the scopes that it is in, and not on how many scopes there are.
//
// Routers, and middleware that runs after the limiter, read one path in several
// ways: decoded or not, cleaned or not. So that no spelling reaches a handler and
// misses its rules, Routes takes a request in if any reading matches, and Except
// leaves it out only if the readings agree.
type Index struct {
	// WithSubtrees is the index in which Routes that end in a slash take in every
	// path under them. It is nil if that makes no difference.
	WithSubtrees *Index
	// HasMethods says that a pattern names a method.
	HasMethods bool
	// HasExpressions says that a parameter in Routes does not take just any segment.
	HasExpressions bool

	scopes         []Scope
	everywhere     []int            // These scopes have neither Routes nor Events.
	byEvent        map[string][]int // This maps each listed event to its scopes without Routes.
	routes, except *tree            // Each is nil if it would be empty.
	byRoute        routeCache
}

// NewIndex returns the index of the scopes.
func NewIndex(scopes []Scope) *Index {
	x, wider, differs := newIndex(scopes), slices.Clone(scopes), false
	for i, scope := range scopes {
		wider[i].Routes = scope.Routes.withSubtrees()
		differs = differs || len(wider[i].Routes) > len(scope.Routes)
	}
	if differs {
		x.WithSubtrees = newIndex(wider)
	}
	return x
}

func newIndex(scopes []Scope) *Index {
	hasMethod := func(p *Pattern) bool { return p.method != "" }
	x := &Index{scopes: scopes, byEvent: map[string][]int{}}
	for i, scope := range scopes {
		x.routes, x.except = plant(x.routes, scope.Routes, i, scope.Events), plant(x.except, scope.Except, i, nil)
		x.HasMethods = x.HasMethods || slices.ContainsFunc(scope.Routes, hasMethod) || slices.ContainsFunc(scope.Except, hasMethod)
		x.HasExpressions = x.HasExpressions || slices.ContainsFunc(scope.Routes, (*Pattern).hasExpression)
		for _, event := range scope.Events {
			listing := x.byEvent[event]
			if len(scope.Routes) == 0 {
				listing = append(listing, i)
			}
			x.byEvent[event] = listing
		}
		if len(scope.Routes)+len(scope.Events) == 0 {
			x.everywhere = append(x.everywhere, i)
		}
	}
	return x
}

func plant(t *tree, patterns List, scope int, events []string) *tree {
	for _, p := range patterns {
		if t == nil {
			t = new(tree)
		}
		t.add(&entry{p, scope, events})
	}
	return t
}

// HasPatterns reports whether a scope has Routes or Except.
func (x *Index) HasPatterns() bool { return x.routes != nil || x.except != nil }

// Lists reports whether a scope names the event.
func (x *Index) Lists(event string) bool {
	_, ok := x.byEvent[event]
	return ok
}

// Find appends to in, which is empty, the indexes of the scopes that include a request, in order. r is
// nil outside HTTP, and route returns the router's own pattern for r.
func (x *Index) Find(in []int, r *http.Request, event string, route func() string) []int {
	in = append(in, x.everywhere...)
	if event != "" {
		in = append(in, x.byEvent[event]...)
	}
	if r == nil || r.URL == nil || !x.HasPatterns() {
		return x.inOrder(in)
	}
	var p spellings
	p.decoded, p.cleaned, p.raw = r.URL.Path, clean(r.URL.Path), r.URL.RawPath
	var room [8]*entry
	if x.routes != nil {
		route := route()
		if route != "" {
			in = addScopes(in, x.byRoute.find(x.routes, route), r.Method, event)
		}
		// A path that is its own route would find the same patterns again.
		if route != p.decoded || !p.isLiteral() {
			in = addScopes(in, p.inAny(room[:0], x.routes), r.Method, event)
		}
	}
	in = x.inOrder(in)
	if x.except != nil {
		in = without(in, p.inAll(room[:0], x.except, r.Method))
	}
	return in
}

// addScopes appends the scopes of those entries that apply to the method and the event.
func addScopes(in []int, entries []*entry, method, event string) []int {
	for _, e := range entries {
		if n := len(in); n > 0 && in[n-1] == e.scope || !e.allowsMethod(method) {
			continue
		}
		if len(e.events) == 0 || slices.Contains(e.events, event) {
			in = append(in, e.scope)
		}
	}
	return in
}

// FindAlso adds to in, a result of Find, the scopes that include r under the other methods.
func (x *Index) FindAlso(in []int, r *http.Request, event string, route func() string, methods []string) []int {
	for _, method := range methods {
		in = append(in, x.Find(nil, &http.Request{Method: strings.TrimSpace(method), URL: r.URL}, event, route)...)
		slices.Sort(in)
		in = slices.Compact(in)
	}
	return in
}

// AddRouted adds to in the scopes of all whose Routes name a method. all must include in. AddRouted is
// for a request that may or may not have another method, which is no reason to lift an exception.
func (x *Index) AddRouted(in, all []int) []int {
	return slices.DeleteFunc(all, func(scope int) bool {
		_, had := slices.BinarySearch(in, scope)
		return !had && !slices.ContainsFunc(x.scopes[scope].Routes, func(p *Pattern) bool { return slices.Contains(httpreq.PostOverrides, p.method) })
	})
}

// inOrder sorts indexes that have been appended to the indexes in everywhere.
func (x *Index) inOrder(in []int) []int {
	if len(in) > max(len(x.everywhere), 1) {
		slices.Sort(in)
		in = slices.Compact(in)
	}
	return in
}

// without removes the entries' scopes from in.
func without(in []int, entries []*entry) []int {
	slices.SortFunc(entries, func(a, b *entry) int { return a.scope - b.scope })
	return slices.DeleteFunc(in, func(scope int) bool {
		_, found := slices.BinarySearchFunc(entries, scope, func(e *entry, scope int) int { return e.scope - scope })
		return found
	})
}

// spellings are the forms of one request's path. raw is "" unless the path was
// sent with escapes that it does not need, or that hide a slash.
type spellings struct{ decoded, cleaned, raw string }

func clean(p string) string {
	if !strings.HasPrefix(p, "/") {
		p = "/" + p
	}
	for i := 1; i < len(p); i++ {
		// Only a dot or a slash that starts a segment, or a final slash, can need cleaning.
		if c := p[i]; (c == '.' || c == '/') && (p[i-1] == '/' || i == len(p)-1) {
			return path.Clean(p)
		}
	}
	return p
}

// isLiteral reports whether the path has one reading, which means the same as a router's pattern.
func (p *spellings) isLiteral() bool {
	return p.raw == "" && p.decoded == p.cleaned && strings.IndexByte(p.decoded, '*') < 0 && strings.IndexByte(p.decoded, '}') < 0
}

// inAny appends the entries that match any reading of the path, whatever their methods.
func (p *spellings) inAny(found []*entry, t *tree) []*entry {
	found = t.find(found, p.cleaned, asIs)
	if p.decoded != p.cleaned {
		found = t.find(found, p.decoded, asIs)
	}
	if p.raw != "" {
		found = t.find(found, p.raw, escaped)
		if cleaned := clean(p.raw); cleaned != p.raw {
			found = t.find(found, cleaned, escaped)
		}
	}
	return found
}

// inAll returns the entries that match the method, and the path both cleaned and as it was sent.
// If the path has a final slash, the pattern must have one too.
func (p *spellings) inAll(found []*entry, t *tree, method string) []*entry {
	found = slices.DeleteFunc(t.find(found, p.cleaned, asIs), func(e *entry) bool { return !e.allowsMethod(method) })
	for _, sent := range [...]string{p.decoded, p.raw} {
		if sent == "" || sent == p.cleaned || len(found) == 0 {
			continue
		}
		agreed := map[*entry]bool{}
		for _, e := range t.find(nil, sent, asIs) {
			agreed[e] = !e.slash
		}
		for _, e := range t.find(nil, strings.TrimSuffix(sent, "/"), asIs) {
			agreed[e] = agreed[e] || e.slash
		}
		found = slices.DeleteFunc(found, func(e *entry) bool { return !agreed[e] })
	}
	return found
}
