package pattern

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/bulk"
)

// matches is the plain statement of what the tree finds.
func (p *Pattern) matches(path string, how pathMode) bool {
	path = strings.TrimPrefix(path, "/")
	more := path != ""
	for i := range p.segments {
		var text string
		if text, path, more = strings.Cut(path, "/"); text == "" && !more {
			return false
		}
		if how == escaped {
			text, _ = url.PathUnescape(text)
		}
		if !p.segments[i].match(text, how) {
			return false
		}
	}
	return p.rest && strings.HasPrefix(path, p.prefix) || !p.rest && !more
}

// takesIn is the plain statement of what an index finds.
func (s *Scope) takesIn(r *http.Request, event, route string) bool {
	decoded, raw := r.URL.Path, r.URL.RawPath
	includes := func(p *Pattern) bool {
		return p.allowsMethod(r.Method) && (p.matches(clean(decoded), asIs) || p.matches(decoded, asIs) ||
			raw != "" && (p.matches(raw, escaped) || p.matches(clean(raw), escaped)) || route != "" && p.matches(route, ofRoute))
	}
	exempts := func(p *Pattern) bool {
		asSent := func(path string) bool {
			if p.slash && path != "/" {
				path = strings.TrimSuffix(path, "/")
			}
			return p.matches(path, asIs)
		}
		return p.allowsMethod(r.Method) && p.matches(clean(decoded), asIs) && asSent(decoded) && (raw == "" || asSent(raw))
	}
	return (s.Events == nil || slices.Contains(s.Events, event)) &&
		(s.Routes == nil || slices.ContainsFunc(s.Routes, includes)) && !slices.ContainsFunc(s.Except, exempts)
}

func TestIndexAgreesWithEachPatternAlone(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	pick := func(words string) string { all := strings.Split(words, "|"); return all[r.IntN(len(all))] }
	path := func(words string) (path string) {
		for range r.IntN(4) {
			path += "/" + pick(words)
		}
		return path
	}
	const segments = "a|b|ab|1|{x}|:y|{n:[0-9]+}|{f}.json|a{s}|a{s}b"
	patterns := func() (set List) {
		for range r.IntN(3) {
			text := path(segments) + pick("||/|/*|/a*")
			set = append(set, mustParse(t, pick("||GET |POST ")+"/"+strings.TrimPrefix(text, "/")))
		}
		return set
	}
	found := 0
	rounds := bulk.Size(200, 20)
	for range rounds {
		scopes := make([]Scope, 1+r.IntN(30))
		for i := range scopes {
			scopes[i] = Scope{patterns(), patterns(), [][]string{nil, nil, nil, {"e"}, {"e", "f", "e"}}[r.IntN(5)]}
		}
		index := NewIndex(scopes)
		for range 100 {
			target := "/" + strings.TrimPrefix(path("a|b|ab|1|a.json||.|..|%61|a%2Fb|%7Bx%7D")+pick("||/"), "/")
			request, event := httptest.NewRequest(pick("GET|HEAD|POST"), target, nil), pick("|e|f|g")
			route := []string{"", request.URL.Path, path(segments) + pick("|/*")}[r.IntN(3)]
			var want []int
			for i := range scopes {
				if scopes[i].takesIn(request, event, route) {
					want = append(want, i)
				}
			}
			found += len(want)
			if got := index.Find(nil, request, event, func() string { return route }); !slices.Equal(got, want) {
				t.Fatalf("%s %s, route %q, event %q: got %v, want %v", request.Method, target, route, event, got, want)
			}
		}
	}
	if found < 100*rounds {
		t.Errorf("only %d scopes were found, which shows little", found)
	}
}

func BenchmarkFind(b *testing.B) {
	for _, shape := range []string{"GET /api/v1/r%d/{id}", "/files/{name}.x%d", "/static%d-*"} {
		for _, size := range []int{10, 10_000} {
			b.Run(fmt.Sprint(strings.ReplaceAll(shape, "/", "_"), "/", size), func(b *testing.B) {
				scopes := make([]Scope, size)
				for i := range scopes {
					p, _ := Parse(fmt.Sprintf(shape, 10_000+i))
					scopes[i].Routes = List{p}
				}
				target := strings.NewReplacer("GET ", "", "{id}", "7", "{name}", "a", "*", "a").Replace(fmt.Sprintf(shape, 10_005))
				index, r, in := NewIndex(scopes), httptest.NewRequest(http.MethodGet, target, nil), make([]int, 1)
				for b.Loop() {
					if in = index.Find(in[:0], r, "", func() string { return "" }); len(in) != 1 {
						b.Fatal(in)
					}
				}
			})
		}
	}
}
