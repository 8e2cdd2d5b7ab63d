package chilimit

import (
	"fmt"
	"log/slog"
	"math"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-chi/chi/v5"
	"github.com/go-chi/chi/v5/middleware"

	"github.com/sluice/sluice/core"
)

func mustGate(t *testing.T, observe func(core.Decision), rules ...core.Rule) *core.Gate {
	t.Helper()
	limiter, err := core.New(core.Config{Observe: observe, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	gate, err := limiter.Gate(rules...)
	if err != nil {
		t.Fatal(err)
	}
	return gate
}

// A generator makes random routers, rules and paths of a few words.
type generator struct{ *rand.Rand }

func (g generator) pick(words string) string {
	all := strings.Split(words, "|")
	return all[g.IntN(len(all))]
}

// path returns one to three segments. Each # in them becomes the segment's number.
func (g generator) path(words string) (path string) {
	for i := range 1 + g.IntN(3) {
		path += "/" + strings.ReplaceAll(g.pick(words), "#", fmt.Sprint(i))
	}
	return path
}

func (g generator) addRoutes(router chi.Router, segments, ends string, depth int) {
	for range 1 + g.IntN(6) {
		func() {
			defer func() { _ = recover() }() // Chi refuses some of these routes, which are then left out.
			if depth < 2 && g.IntN(4) == 0 {
				router.Route("/"+g.pick("a|b|{m}"), func(sub chi.Router) { g.addRoutes(sub, segments, ends, depth+1) })
				return
			}
			route := g.path(segments) + g.pick(ends)
			if g.IntN(6) == 0 {
				route = g.pick("/|/*")
			}
			router.MethodFunc(g.pick("GET|POST|PUT"), route, func(http.ResponseWriter, *http.Request) {})
		}()
	}
}

func (g generator) rules(segments string) (rules []core.Rule) {
	for i := range 20 {
		route := g.pick("||GET |PUT ") + g.path(segments) + g.pick("|||/|/*|/a*")
		rules = append(rules, core.Rule{Name: fmt.Sprint(i, " ", route), Limit: core.Unlimited(), Routes: []string{route}})
	}
	return rules
}

// alwaysLookingAhead hides an adapter's RouteByPath.
type alwaysLookingAhead struct {
	core.Source
	core.Framework
}

func TestRulesMatchTheSameWithoutALookAhead(t *testing.T) {
	g := generator{rand.New(rand.NewPCG(1, 2))}
	var spared, matches int
	for range 600 {
		routeSegments, routeEnds, ruleSegments := "a|b|ab|{p#}|{p#}|a{p#}|{p#}-{q#}", "|||/|/*", "a|b|ab|{x}|{x}|:y"
		switch g.IntN(6) {
		case 0:
			routeSegments += "|{p#:.+}|{p#:[ab/]+}"
		case 1:
			routeEnds += "|*|*"
		case 2:
			ruleSegments += "|{n:[a-z]+}|{n:.*p.*}|a{s}"
		}
		var matched []string
		gate := mustGate(t, func(d core.Decision) { matched = append(matched, d.Rule) }, g.rules(ruleSegments)...)
		router, a := chi.NewRouter(), &adapter{gate: gate}
		rulesOf := func(r *http.Request, source core.Source) []string {
			matched = nil
			if _, err := gate.Enter(r.Context(), &core.Request{HTTP: r, Source: source}); err != nil {
				t.Fatal(err)
			}
			return matched
		}
		compare := func(http.Handler) http.Handler {
			return http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
				route, _ := a.Route(r)
				if find := a.RouteByPath(r); find != nil {
					spared++
					if got := find(r.Method, r.URL.Path); got != route {
						t.Fatalf("%s %s: the route by path is %q, want %q", r.Method, r.URL, got, route)
					}
				}
				got, want := rulesOf(r, a), rulesOf(r, alwaysLookingAhead{a, a})
				matches += len(want)
				if !slices.Equal(got, want) {
					t.Fatalf("%s %s on the route %q: matched %q, want %q", r.Method, r.URL, route, got, want)
				}
			})
		}
		rewrite := func(next http.Handler) http.Handler {
			return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if live := chi.RouteContext(r.Context()); g.IntN(2) == 0 {
					live.RoutePath = "/a" + r.URL.Path
				} else {
					live.RouteMethod = http.MethodPut
				}
				next.ServeHTTP(w, r)
			})
		}
		chain := []func(http.Handler) http.Handler{compare}
		for _, other := range []func(http.Handler) http.Handler{middleware.CleanPath, middleware.StripSlashes, middleware.URLFormat, rewrite} {
			if g.IntN(6) == 0 {
				chain = slices.Insert(chain, g.IntN(len(chain)+1), other)
			}
		}
		router.Use(chain...)
		router.Get("/", func(http.ResponseWriter, *http.Request) {})
		g.addRoutes(router, routeSegments, routeEnds, 0)
		for range 40 {
			target := g.path("a|a|a|b|b|ab|ab|a-b|1|1|*||.|..|a.json|%61|a%2Fb") + g.pick("|||||/")
			r := httptest.NewRequest(g.pick("GET|HEAD|POST|PUT"), "http://host"+target, nil)
			router.ServeHTTP(httptest.NewRecorder(), r)
		}
	}
	if spared < 3000 || matches < 10_000 {
		t.Errorf("only %d look-aheads were spared and %d rules matched, which shows little", spared, matches)
	}
}

func TestTimeoutKnowsItsRoute(t *testing.T) {
	for _, target := range []string{"/users/7", "/users/7.json"} { // Only the first is a plain path.
		synctest.Test(t, func(t *testing.T) {
			var route string
			gate := mustGate(t, func(d core.Decision) {
				if d.Reason == core.ReasonTimeout {
					route = d.Request.Route()
				}
			}, core.Rule{Name: "time", Limit: core.Unlimited(), Timeout: time.Second})
			router := chi.NewRouter()
			router.Use(FromGate(gate))
			router.Get("/users/{id}", func(_ http.ResponseWriter, r *http.Request) {
				r.URL.Path = "/elsewhere"
				time.Sleep(2 * time.Second)
			})
			w := httptest.NewRecorder()
			router.ServeHTTP(w, httptest.NewRequest(http.MethodGet, target, nil))
			if w.Code != http.StatusServiceUnavailable || route != "/users/{id}" {
				t.Errorf("%s: got status %d and route %q", target, w.Code, route)
			}
		})
	}
}

func TestPlainRequestAllocatesOnlyItsHeaders(t *testing.T) {
	fewest := func(middlewares ...func(http.Handler) http.Handler) float64 {
		router := chi.NewRouter()
		router.Use(middlewares...)
		router.Get("/users/{id}", func(http.ResponseWriter, *http.Request) {})
		w, r, least := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/users/7", nil), math.Inf(1)
		for range 100 { // The race detector empties pools at random.
			least = min(least, testing.AllocsPerRun(1, func() {
				clear(w.Header())
				router.ServeHTTP(w, r)
			}))
		}
		return least
	}
	gate := mustGate(t, nil, core.Rule{Name: "api", Limit: core.TokenBucket(1e9, time.Hour), Routes: []string{"GET /users/{id}"}})
	if added := fewest(FromGate(gate)) - fewest(); added != 1 {
		t.Errorf("the limiter adds %v allocations, want 1", added)
	}
}
