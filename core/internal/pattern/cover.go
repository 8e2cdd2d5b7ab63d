package pattern

import (
	"net/http"
	"strings"
)

// An Extent is how many of a route's requests a pattern matches.
type Extent uint8

// These are the extents, in rising order.
const (
	None Extent = iota
	Some
	All
)

// Cover returns the extent to which the scope includes the requests that route serves.
func (s *Scope) Cover(route *Pattern) Extent {
	if len(s.Events) > 0 {
		return None
	}
	extent := All - s.Except.Cover(route)
	if len(s.Routes) > 0 {
		extent = min(extent, s.Routes.Cover(route))
	}
	return extent
}

// Cover returns the largest extent to which one of the patterns matches route.
func (s List) Cover(route *Pattern) Extent {
	most := None
	for _, p := range s {
		most = max(most, p.Cover(route))
	}
	return most
}

// Cover returns the extent to which p matches the requests that route serves.
func (p *Pattern) Cover(route *Pattern) Extent {
	extent := All
	switch {
	case p.allowsMethod(route.method):
	case route.method == "", route.method == http.MethodGet && p.method == http.MethodHead:
		extent = Some
	default:
		return None
	}
	shared := min(len(p.segments), len(route.segments))
	for i := range shared {
		extent = min(extent, p.segments[i].cover(&route.segments[i]))
	}
	ours, theirs := p.segments[shared:], route.segments[shared:]
	switch {
	case len(ours) > 0:
		return min(extent, route.takes(&ours[0]), Some)
	case len(theirs) > 0:
		return min(extent, p.takes(&theirs[0]))
	case !route.rest && p.prefix == "", p.rest && route.rest && strings.HasPrefix(route.prefix, p.prefix):
		return extent
	case route.rest && strings.HasPrefix(p.prefix, route.prefix):
		return min(extent, Some)
	}
	return None
}

// takes returns the extent to which p's wildcard matches from seg on.
func (p *Pattern) takes(seg *segment) Extent {
	switch {
	case p.rest && strings.HasPrefix(seg.text, p.prefix):
		return All
	case p.rest && seg.param:
		return Some
	}
	return None
}

func (s *segment) cover(route *segment) Extent {
	switch {
	case s.match(route.text, ofRoute):
		return All
	case route.param && (s.param || route.match(s.text, asIs)):
		return Some
	}
	return None
}

// ParseRoute reads a router's own pattern. Syntax that a rule cannot have is
// taken as a wildcard from there on.
func ParseRoute(method, path string) *Pattern {
	for {
		if p, err := Parse(method + " " + path); err == nil {
			return p
		}
		stem := strings.TrimSuffix(path, "/*")
		if !strings.Contains(stem, "/") {
			return &Pattern{rest: true}
		}
		path = stem[:strings.LastIndex(stem, "/")] + "/*"
	}
}
