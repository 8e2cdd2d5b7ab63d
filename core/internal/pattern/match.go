package pattern

import (
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
)

// A Set is a list of patterns.
//
// Routers, and middleware that runs after the limiter, read one path in
// several ways: decoded or not, cleaned or not. So that no spelling reaches a
// handler and misses its rules, a rule applies if any reading matches, and is
// lifted only if the readings agree.
type Set []*Pattern

// A reading says how to take the segments of a path.
type reading uint8

const (
	asIs    reading = iota
	escaped         // decode each segment
	ofRoute         // they are a router's pattern
)

// Includes reports whether r may reach a handler under one of the patterns.
// route returns the router's own pattern for r.
func (s Set) Includes(r *http.Request, route func() string) bool {
	decoded, raw := r.URL.Path, r.URL.RawPath
	cleaned := clean(decoded)
	return slices.ContainsFunc(s, func(p *Pattern) bool {
		return p.allowsMethod(r.Method) && (p.match(cleaned, asIs) ||
			decoded != cleaned && p.match(decoded, asIs) ||
			raw != "" && (p.match(raw, escaped) || p.match(clean(raw), escaped)) ||
			p.matchRoute(route()))
	})
}

// Exempts reports whether r can only reach a handler under one of the patterns.
func (s Set) Exempts(r *http.Request) bool {
	decoded, raw := r.URL.Path, r.URL.RawPath
	cleaned := clean(decoded)
	return slices.ContainsFunc(s, func(p *Pattern) bool {
		literal := func(path string) bool {
			if p.slash && path != "/" {
				path = strings.TrimSuffix(path, "/")
			}
			return p.match(path, asIs)
		}
		return p.allowsMethod(r.Method) && p.match(cleaned, asIs) && literal(decoded) && (raw == "" || literal(raw))
	})
}

func clean(p string) string {
	if !strings.HasPrefix(p, "/") {
		p = "/" + p
	}
	return path.Clean(p)
}

func (p *Pattern) matchRoute(route string) bool { return route != "" && p.match(route, ofRoute) }

func (p *Pattern) match(path string, how reading) bool {
	path = strings.TrimPrefix(path, "/")
	more := path != ""
	for i := range p.segments {
		var text string
		if text, path, more = strings.Cut(path, "/"); text == "" && !more {
			return false
		}
		if !p.segments[i].match(text, how) {
			return false
		}
	}
	if p.rest {
		return strings.HasPrefix(path, p.prefix)
	}
	return !more
}

func (s *segment) match(text string, how reading) bool {
	if how == escaped {
		text, _ = url.PathUnescape(text) // net/url has checked it
	}
	switch {
	case !s.param:
		return text == s.text
	case how == ofRoute && (strings.HasSuffix(text, "...}") || strings.HasPrefix(text, "*")):
		return false // a wildcard serves more than this pattern's paths
	}
	return s.re == nil || s.re.MatchString(text) || how == ofRoute && text == s.text
}
