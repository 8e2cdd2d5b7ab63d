package main

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"time"

	chimiddleware "github.com/go-chi/chi/v5/middleware"
	"github.com/go-chi/httprate"
	"github.com/sethvargo/go-limiter/httplimit"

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
	wraps    bool                       // the peers must run around the handler, which Gin does not let them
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
	forwarded := sethvargoBy(httplimit.IPKeyFunc("X-Forwarded-For"))
	user := core.Config{User: func(r *core.Request) string { return r.HTTP.Header.Get(userHeader) }}
	return []setUp{
		{name: "By IP", goal: 2, sluice: one, peers: byIP},
		{
			name: "Behind a trusted proxy", goal: 2, exchange: throughProxy,
			sluice: withRules(core.Config{TrustedProxies: []string{proxy}}, nil),
			peers: []*contestant{
				forwarded,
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
			name: "A whole service", goal: 2, exchange: throughProxy, sluice: wholeService,
			peers: []*contestant{stack("three of sethvargo's", forwarded, forwarded, forwarded)},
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
			name: "Concurrency", goal: 0.25, endless: true, wraps: true,
			sluice: withoutHeaders(core.Rule{Name: "slots", Limit: core.Concurrency(100), Key: core.Global()}),
			peers:  []*contestant{middleware("Chi's Throttle", chimiddleware.Throttle(100))},
		},
		{
			name: "Timeout", goal: 1, endless: true, wraps: true,
			sluice: withoutHeaders(core.Rule{Name: "time", Limit: core.Unlimited(), Timeout: time.Minute}),
			peers: []*contestant{middleware("http.TimeoutHandler", func(next http.Handler) http.Handler {
				return http.TimeoutHandler(next, time.Minute, "")
			})},
		},
	}
}

// withGate returns Sluice as the middleware that prepare makes of a gate with no
// rules and a token bucket by IP.
func withGate(config core.Config, prepare func(*core.Gate, core.Rule) (*entry, error)) *contestant {
	return &contestant{name: "Sluice", ours: true, header: "X-RateLimit-Remaining", inMemory: func(n int) (*entry, error) {
		gate, err := newGate(config)
		if err != nil {
			return nil, err
		}
		return prepare(gate, core.Rule{Name: "api", Limit: core.TokenBucket(int64(n), window)})
	}}
}

// withRules returns Sluice with the rules that vary makes of that bucket, or with the bucket alone.
func withRules(config core.Config, vary func(core.Rule) []core.Rule) *contestant {
	return withGate(config, func(gate *core.Gate, rule core.Rule) (*entry, error) {
		rules := []core.Rule{rule}
		if vary != nil {
			rules = vary(rule)
		}
		return gateEntry(gate), gate.Update(core.Policy{Rules: rules})
	})
}

func withoutHeaders(rule core.Rule) *contestant {
	c := withRules(core.Config{}, func(core.Rule) []core.Rule { return []core.Rule{rule} })
	c.header = ""
	return c
}

var withMetrics = withGate(core.Config{}, func(gate *core.Gate, rule core.Rule) (*entry, error) {
	metrics.New(gate.Limiter(), metrics.Config{})
	return gateEntry(gate), gate.Update(core.Policy{Rules: []core.Rule{rule}})
})

// wholeService is behind a proxy, and has metrics and three rules.
var wholeService = withGate(core.Config{TrustedProxies: []string{proxy}}, func(gate *core.Gate, rule core.Rule) (*entry, error) {
	metrics.New(gate.Limiter(), metrics.Config{})
	return gateEntry(gate), gate.Update(core.Policy{Rules: copies(3, nil)(rule)})
})

var stacked = withGate(core.Config{}, func(gate *core.Gate, rule core.Rule) (*entry, error) {
	rules := copies(2, nil)(rule)
	inner, err := gate.Limiter().Gate(rules[1])
	if err != nil {
		return nil, err
	}
	e := gateEntry(gate)
	e.inner = gateEntry(inner)
	return e, gate.Update(core.Policy{Rules: rules[:1]})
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
