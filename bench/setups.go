package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"runtime"
	"strconv"
	"time"

	chimiddleware "github.com/go-chi/chi/v5/middleware"
	"github.com/go-chi/httprate"
	"github.com/sethvargo/go-limiter/httplimit"

	"github.com/sluice/sluice/chilimit"
	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/metrics"
)

// A setUp is a job that services give a limiter, with the peers set up for the same job.
type setUp struct {
	name   string
	goal   float64 // how many times less time than the quickest peer
	sluice *contestant
	peers  []*contestant

	exchange func(client int) *exchange // newExchange if nil
	refuses  bool                       // every client has used up its limit
	endless  bool                       // Sluice has no count that answered requests use up
}

const proxy, userHeader = "192.0.2.1", "X-User"

func throughProxy(client int) *exchange {
	x := newExchange(client)
	x.request.RemoteAddr = proxy + ":50000"
	x.request.Header.Set("X-Forwarded-For", address(client).String())
	return x
}

func signedIn(client int) *exchange {
	x := newExchange(0)
	x.request.Header.Set(userHeader, "user-"+strconv.Itoa(client))
	return x
}

func userOf(r *http.Request) (string, error) { return r.Header.Get(userHeader), nil }

func allSetUps() []setUp {
	byIP, one := []*contestant{sethvargo, httprateDirect}, withRules(core.Config{}, nil)
	behindProxy := httprateBy(func(r *http.Request) (string, error) {
		return httprate.CanonicalizeIP(chimiddleware.GetClientIP(r.Context())), nil
	})
	user := core.Config{User: func(r *core.Request) string { return r.HTTP.Header.Get(userHeader) }}
	return []setUp{
		{name: "By IP", goal: 2, sluice: one, peers: byIP},
		{
			name: "Behind a trusted proxy", goal: 2, exchange: throughProxy,
			sluice: withRules(core.Config{TrustedProxies: []string{proxy}}, nil),
			peers: []*contestant{
				sethvargoBy(httplimit.IPKeyFunc("X-Forwarded-For")),
				stack("httprate", middleware("", chimiddleware.ClientIPFromXFF(proxy+"/32")), behindProxy),
			},
		},
		{
			name: "By user", goal: 2, exchange: signedIn,
			sluice: withRules(user, func(r core.Rule) []core.Rule { r.Key = core.ByUser(); return []core.Rule{r} }),
			peers:  []*contestant{sethvargoBy(userOf), httprateBy(userOf)},
		},
		{name: "By IP, with metrics", goal: 2, sluice: withMetrics, peers: byIP},
		{
			name: "Three rules in one gate", goal: 2, sluice: withRules(core.Config{}, copies(3, nil)),
			peers: []*contestant{stack("three of sethvargo's", sethvargo, sethvargo, sethvargo)},
		},
		{
			name: "Two stacked middlewares", goal: 1.5, sluice: stacked,
			peers: []*contestant{stack("two of sethvargo's", sethvargo, sethvargo)},
		},
		{name: "A refusal", goal: 1.5, sluice: one, peers: byIP, refuses: true},
		{name: "10 rules with Routes", goal: 1.5, sluice: withRules(core.Config{}, copies(10, routeOf)), peers: byIP},
		{name: "1,000 rules with Routes", goal: 1.5, sluice: withRules(core.Config{}, copies(1000, routeOf)), peers: byIP},
		{
			name: "A rule with Refund", goal: 1, peers: byIP, endless: true,
			sluice: withRules(core.Config{}, func(r core.Rule) []core.Rule { r.Refund = core.Succeeded; return []core.Rule{r} }),
		},
		{
			name: "Concurrency", goal: 0.25, endless: true,
			sluice: withoutHeaders(core.Rule{Name: "slots", Limit: core.Concurrency(100), Key: core.Global()}),
			peers:  []*contestant{middleware("Chi's Throttle", chimiddleware.Throttle(100))},
		},
		{
			name: "Timeout", goal: 1, endless: true,
			sluice: withoutHeaders(core.Rule{Name: "time", Limit: core.Unlimited(), Timeout: time.Minute}),
			peers: []*contestant{middleware("http.TimeoutHandler", func(next http.Handler) http.Handler {
				return http.TimeoutHandler(next, time.Minute, "")
			})},
		},
	}
}

// setUps measures what each set-up adds to a request on Chi.
func (b *bench) setUps(ctx context.Context, r *report) error {
	defer runtime.KeepAlive(ballast())
	rows := [][]string{{"Set-up", "Sluice (ns)", "Allocations", "Quickest peer", "Peer (ns)", "Times less"}}
	for _, s := range allSetUps() {
		field := append(b.chosen(append([]*contestant{s.sluice}, s.peers...)), baseline)
		got, err := b.interleave(ctx, s.name, field, func(c *contestant) (figures, error) { return b.setUpTurn(&s, c) })
		if err != nil {
			return err
		}
		added := func(c *contestant, m metric) float64 { return got.get(c, m) - got.get(baseline, m) }
		best := s.peers[0]
		for _, c := range s.peers {
			if added(c, nanos) < added(best, nanos) || math.IsNaN(added(best, nanos)) {
				best = c
			}
		}
		ratio := timesLess(added(s.sluice, nanos), added(best, nanos))
		rows = append(rows, []string{
			s.name, cell(added(s.sluice, nanos), 0), cell(added(s.sluice, allocs), 1), best.name, cell(added(best, nanos), 0), cell(ratio, 2),
		})
		r.target("Set-up: "+s.name+" (against "+best.name+")", s.sluice, ratio, atLeast(s.goal, "× less"))
	}
	r.print("Set-ups", fmt.Sprintf("Time added to a request on Chi, with token buckets in memory and %s, measured as above.", plural(b.setUpClients, "client")))
	r.markdown(rows, "--:")
	return nil
}

func (b *bench) setUpTurn(s *setUp, c *contestant) (figures, error) {
	chi := router{"Chi", mountChi}
	t := traffic{clients: b.setUpClients, limit: clientLimit, exchange: newExchange, status: http.StatusOK}
	if s.exchange != nil {
		t.exchange = s.exchange
	}
	if s.refuses && c != baseline {
		t.limit, t.status = 1, http.StatusTooManyRequests
	}
	if !s.endless {
		if err := chi.checkLimits(c, t.exchange); err != nil {
			return nil, err
		}
	}
	return b.timeTraffic(c, chi, t)
}

// withGate returns Sluice as the middleware that mount makes of a gate with no
// rules and a token bucket by IP.
func withGate(config core.Config, mount func(*core.Gate, core.Rule) (func(http.Handler) http.Handler, error)) *contestant {
	return &contestant{name: "Sluice", ours: true, header: "X-RateLimit-Remaining", inMemory: func(n int) (*entry, error) {
		gate, err := newGate(config)
		if err != nil {
			return nil, err
		}
		std, err := mount(gate, core.Rule{Name: "api", Limit: core.TokenBucket(int64(n), window)})
		return &entry{std: std}, err
	}}
}

// withRules returns Sluice with the rules that vary makes of that bucket, or with the bucket alone.
func withRules(config core.Config, vary func(core.Rule) []core.Rule) *contestant {
	return withGate(config, func(gate *core.Gate, rule core.Rule) (func(http.Handler) http.Handler, error) {
		rules := []core.Rule{rule}
		if vary != nil {
			rules = vary(rule)
		}
		return chilimit.FromGate(gate), gate.Update(core.Policy{Rules: rules})
	})
}

func withoutHeaders(rule core.Rule) *contestant {
	c := withRules(core.Config{}, func(core.Rule) []core.Rule { return []core.Rule{rule} })
	c.header = ""
	return c
}

var withMetrics = withGate(core.Config{}, func(gate *core.Gate, rule core.Rule) (func(http.Handler) http.Handler, error) {
	metrics.New(gate.Limiter(), metrics.Config{})
	return chilimit.New(gate.Limiter(), rule), nil
})

var stacked = withGate(core.Config{}, func(gate *core.Gate, rule core.Rule) (func(http.Handler) http.Handler, error) {
	rules := copies(2, nil)(rule)
	outer, inner := chilimit.New(gate.Limiter(), rules[0]), chilimit.New(gate.Limiter(), rules[1])
	return func(next http.Handler) http.Handler { return outer(inner(next)) }, nil
})

// copies returns a function that makes n rules of one, each with its routes unless that is nil.
func copies(n int, routes func(i, n int) []string) func(core.Rule) []core.Rule {
	return func(rule core.Rule) (rules []core.Rule) {
		for i := range n {
			rule.Name = "rule-" + strconv.Itoa(i)
			if routes != nil {
				rule.Routes = routes(i, n)
			}
			rules = append(rules, rule)
		}
		return rules
	}
}

// routeOf gives the last of n rules the route that is served, and each other one of its own.
func routeOf(i, n int) []string {
	if i == n-1 {
		return []string{"GET " + path}
	}
	return []string{fmt.Sprintf("GET /api/v1/resource%d/{id}", i)}
}

func httprateBy(key httprate.KeyFunc) *contestant {
	return &contestant{name: "httprate", header: "X-RateLimit-Remaining", inMemory: func(n int) (*entry, error) {
		return &entry{std: httprate.LimitBy(n, window, key)}, nil
	}}
}

// middleware returns a peer that has no count.
func middleware(name string, std func(http.Handler) http.Handler) *contestant {
	return &contestant{name: name, inMemory: func(int) (*entry, error) { return &entry{std: std}, nil }}
}

// stack returns a peer that is several, each inside the one before.
func stack(name string, parts ...*contestant) *contestant {
	c := &contestant{name: name}
	for _, part := range parts {
		c.header = cmp.Or(c.header, part.header)
	}
	c.inMemory = func(n int) (*entry, error) {
		whole := &entry{std: func(next http.Handler) http.Handler { return next }}
		for _, part := range parts {
			outer := *whole
			inner, err := part.inMemory(n)
			if err != nil {
				return nil, errors.Join(err, outer.close())
			}
			whole.std = func(next http.Handler) http.Handler { return outer.std(inner.std(next)) }
			whole.finish = func() error { return errors.Join(outer.close(), inner.close()) }
		}
		return whole, nil
	}
	return c
}
