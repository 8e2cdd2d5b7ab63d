// Package pattern matches requests against route patterns, in the spelling of
// any of the routers.
package pattern

import (
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
)

// A Pattern is an optional method and a path, such as "GET /users/{id}".
type Pattern struct {
	method   string
	segments []segment
	rest     bool   // The pattern ends in a wildcard.
	prefix   string // The wildcard starts with this text.
	slash    bool   // The pattern ends in a slash.
	subtree  bool   // The pattern ends in a slash, and not in {$}.
}

type segment struct {
	text  string
	param bool
	re    *regexp.Regexp // This is set if a parameter does not match every segment.
	// prefix and suffix are the literal text around such a segment's parameters.
	prefix, suffix string
}

var (
	methodSyntax = regexp.MustCompile(`^[A-Za-z][A-Za-z-]*$`)
	restSyntax   = regexp.MustCompile(`^(?:([^*{}:]*)\*\w*|\{\w+\.\.\.\})$`)
	paramSyntax  = regexp.MustCompile(`\{[^{}:]+(?::((?:[^{}]|\{[^{}]*\})+))?\}`)
)

// Parse reads a pattern.
func Parse(text string) (*Pattern, error) {
	p := new(Pattern)
	fields := strings.Fields(text)
	if len(fields) == 2 && methodSyntax.MatchString(fields[0]) {
		p.method, fields = strings.ToUpper(fields[0]), fields[1:]
	}
	if len(fields) != 1 || fields[0][0] != '/' {
		return nil, errors.New(`write a path that starts with "/", after one method or none, such as "POST /login"`)
	}
	path := strings.TrimSuffix(fields[0], "{$}")
	p.slash = strings.HasSuffix(path, "/")
	p.subtree = p.slash && path == fields[0]
	parts := strings.FieldsFunc(path, func(r rune) bool { return r == '/' })
	for i, part := range parts {
		if m := restSyntax.FindStringSubmatch(part); m != nil && i == len(parts)-1 {
			p.rest, p.prefix = true, m[1]
			break
		}
		seg, err := parseSegment(part)
		if err != nil {
			return nil, err
		}
		p.segments = append(p.segments, seg)
	}
	return p, nil
}

func parseSegment(text string) (segment, error) {
	literal := paramSyntax.ReplaceAllString(text, "")
	switch {
	case strings.Contains(literal, "*") || strings.HasSuffix(text, "...}"):
		return segment{}, errors.New(`a wildcard can only end a pattern; write {name} for one segment`)
	case strings.ContainsAny(literal, "{}"):
		return segment{}, fmt.Errorf("%q has a stray brace; write a parameter as {name}", text)
	case strings.ContainsAny(literal, "?#"):
		return segment{}, errors.New("a pattern matches the path alone; leave out the query")
	case literal == text:
		return segment{text: strings.ReplaceAll(text, `\:`, ":"), param: text[0] == ':'}, nil
	case literal == "" && !strings.Contains(text, ":"):
		return segment{text: text, param: true}, nil
	}
	expr, at, params := "^", 0, paramSyntax.FindAllStringSubmatchIndex(text, -1)
	for _, m := range params {
		param := "(?s:.*)"
		if m[2] >= 0 {
			param = "(?:" + strings.TrimSuffix(strings.TrimPrefix(text[m[2]:m[3]], "^"), "$") + ")"
		}
		expr, at = expr+regexp.QuoteMeta(text[at:m[0]])+param, m[1]
	}
	re, err := regexp.Compile(expr + regexp.QuoteMeta(text[at:]) + "$")
	return segment{text: text, param: true, re: re, prefix: text[:params[0][0]], suffix: text[at:]}, err
}

func (p *Pattern) hasExpression() bool {
	return slices.ContainsFunc(p.segments, func(s segment) bool { return s.re != nil })
}

func (p *Pattern) allowsMethod(method string) bool {
	return p.method == "" || p.method == method || strings.EqualFold(p.method, method) ||
		p.method == http.MethodGet && strings.EqualFold(method, http.MethodHead)
}

// withSubtrees returns the patterns, and adds the subtrees that a ServeMux serves for patterns that
// end in a slash.
func (s List) withSubtrees() List {
	all := slices.Clip(s)
	for _, p := range s {
		switch {
		case !p.subtree || p.rest:
		case len(p.segments) == 0:
			// The mux's "/" serves only what no other route does, and is reported as "/*".
			all = append(all, &Pattern{method: p.method, segments: []segment{{text: "*"}}})
		default:
			all = append(all, &Pattern{method: p.method, segments: p.segments, rest: true})
		}
	}
	return all
}
