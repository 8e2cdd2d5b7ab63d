package routers

import (
	"bytes"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/chilimit"
	"github.com/sluice/sluice/core"
)

func perMinute(n int64, key core.Key, routes ...string) core.Rule {
	return core.Rule{Name: "r", Limit: core.SlidingWindow(n, time.Minute), Key: key, Routes: routes}
}

func named(name string, rule core.Rule) core.Rule { rule.Name = name; return rule }

func each(prefix string, values ...string) (requests []string) {
	for _, value := range values {
		requests = append(requests, prefix+value)
	}
	return requests
}

func TestCases(t *testing.T) {
	const xff, peer, json = "\nX-Forwarded-For: ", "\nPeer: ", "POST /\nContent-Type: application/json\n\n"
	byIP, proxied := everywhere(perMinute(1, core.ByIP())), core.Config{TrustedProxies: []string{"192.0.2.1", "unix"}}
	twice, special := perMinute(2, core.ByIP()), named("special", perMinute(3, core.ByIP(), "/special"))
	email := everywhere(perMinute(2, core.IgnoreCase(core.ByJSON("email")))).on("POST /").with(core.Config{MaxBody: 64})
	except := perMinute(1, core.ByIP(), "/api/*")
	except.Except = []string{"/api/health"}

	for name, c := range map[string]struct {
		app      app
		requests []string
		want     string
	}{
		"a proxy forwards two clients": {byIP.with(proxied), each(xff, "203.0.113.7", "203.0.113.8"), "200 200"},
		"ports and brackets": {byIP.with(proxied),
			each(xff, "203.0.113.7:50001", "203.0.113.7:50002", "[2001:db8::1]:443", "[2001:db8::1]"), "200 429 200 429"},
		"what the client prepends": {byIP.with(proxied),
			each(xff, "203.0.113.7", "6.6.6.6"+xff+"203.0.113.7", "junk, 203.0.113.7", "6.6.6.6"), "200 429 429 200"},
		"IPv6 networks":            {byIP, each(peer, "[2001:db8:0:1::1]:1", "[2001:db8:0:1::ffff]:1", "[2001:db8:0:2::1]:1"), "200 429 200"},
		"a wider IPv6 prefix":      {byIP.with(core.Config{IPv6Prefix: 48}), each(peer, "[2001:db8:0:1::1]:1", "[2001:db8:0:2::1]:1"), "200 429"},
		"mapped IPv4":              {byIP.with(proxied), each(xff, "::ffff:203.0.113.7", "::ffff:203.0.113.8", "203.0.113.7"), "200 200 429"},
		"a Unix socket":            {byIP.with(proxied), each(peer+"@"+xff, "203.0.113.7", "203.0.113.8", "203.0.113.7"), "200 200 429"},
		"an untrusted Unix socket": {byIP, each(peer+"@"+xff, "203.0.113.7"), "400"},
		"a peer with no port":      {byIP, each(peer, "203.0.113.7:1", "203.0.113.7", "[2001:db8::1]:1", "2001:db8::1"), "200 429 200 429"},
		"anonymous users":          {everywhere(perMinute(1, core.ByUser())), each(peer, "203.0.113.7:1", "203.0.113.8:1", "203.0.113.8:2"), "200 200 429"},
		"lists": {byIP.with(core.Config{Allow: []string{"203.0.113.0/24"}, Deny: []string{"203.0.113.6"}}),
			each(peer, "203.0.113.7:1", "203.0.113.7:1", "203.0.113.6:1"), "200 200 403"},

		"an email in any case": {email, each(json, `{"email":"a@example.com"}`, `{"EMAIL":"A@Example.com"}`, `{"email":" a@example.com "}`), "200 200 429"},
		"unsure bodies": {email, []string{
			json + `{"email":"x","EMAIL":"a"}`, json + `{"email":`, json + strings.Repeat(" ", 65),
			"POST /\nContent-Type: application/x-www-form-urlencoded\n\nemail=a",
		}, "400 400 413 415"},

		"a query in another case": {everywhere(perMinute(1, core.ByQuery("k"))), each("GET /?", "k=a", "K=a"), "200 400"},

		"one route": {everywhere(perMinute(1, core.ByRoute())).on("GET /users/{id}", "GET /other"),
			each("GET ", "/users/1", "/users/2", "/other"), "200 429 200"},
		"paths that do not exist": {everywhere(perMinute(2, core.Join(core.ByIP(), core.ByRoute()))),
			[]string{"GET /a", "GET /b", "FOO /c", "GET /"}, "404 404 429 200"},
		"a parameter's spellings": {everywhere(perMinute(1, core.ByParam("id"))).on("GET /u/{id}"),
			each("GET /u/", "1", "%31", "2", "%2531"), "200 429 200 200"},
		"GET covers HEAD": {everywhere(perMinute(2, core.ByRoute(), "GET /report")).on("GET /report", "HEAD /report", "POST /report"),
			[]string{"GET /report", "HEAD /report", "HEAD /report", "POST /report"}, "200 200 429 200"},
		"spellings of a pattern's path": {everywhere(perMinute(0, core.ByIP(), "/u/:id")).on("GET /u/{id}"),
			each("GET ", "/u/1", "/u/..", "/u/a%2Fb", "/%75/1", "/v"), "429 429 429 429 404"},
		"an exception": {everywhere(except).on("GET /api/health", "GET /api/{x}"),
			each("GET /api/", "a", "health", "health", "a/../health"), "200 200 200 429"},

		"a group": {app{routes: []route{{pattern: "GET /g/{id}", group: []core.Rule{perMinute(1, core.ByParam("id"))}}, {pattern: "GET /"}}},
			each("GET ", "/g/1", "/g/1", "/g/2", "/", "/"), "200 429 200 200 200"},
		"one rule on two routes": {app{routes: []route{{pattern: "GET /a", own: []core.Rule{twice}}, {pattern: "GET /b", own: []core.Rule{twice}}}},
			each("GET ", "/a", "/b", "/a"), "200 200 429"},
		"one rule mounted four times": {app{global: [][]core.Rule{{twice}, {twice}}, routes: []route{{"GET /g/a", []core.Rule{twice}, []core.Rule{twice}}}},
			each("GET ", "/g/a", "/g/a", "/g/a"), "200 200 429"},
		"stacked rules keep apart": {
			app{global: [][]core.Rule{{perMinute(100, core.ByIP())}}, routes: []route{{pattern: "POST /login", own: []core.Rule{named("login", perMinute(10, core.ByIP()))}}}},
			slices.Repeat([]string{"POST /login"}, 11), strings.Repeat("200 ", 10) + "429"},
		"a refusal spends no other rule": {everywhere(perMinute(10, core.ByIP()), special).on("GET /special", "GET /"),
			append(slices.Repeat([]string{"GET /special"}, 5), slices.Repeat([]string{"GET /"}, 8)...),
			"200 200 200 429 429 " + strings.Repeat("200 ", 7) + "429"},
	} {
		t.Run(name, func(t *testing.T) {
			c.app.run(t, func(_ *testing.T, s site) { s.expect(c.want, c.requests...) })
		})
	}
}

func TestIgnoredForwardingHeaderIsLoggedOnce(t *testing.T) {
	var log bytes.Buffer
	everywhere(perMinute(2, core.ByIP())).with(core.Config{Logger: slog.New(slog.NewTextHandler(&log, nil))}).run(t, func(t *testing.T, s site) {
		log.Reset()
		s.expect("200 200 429", each("\nX-Forwarded-For: ", "203.0.113.1", "203.0.113.2", "203.0.113.3")...)
		equal(t, "lines that name the mend", strings.Count(log.String(), "TrustedProxies"), 1)
	})
}

func TestHandlerReadsTheWholeBody(t *testing.T) {
	const body = `{"email": "a@example.com", "password": "secret"}`
	a := app{global: [][]core.Rule{{perMinute(1, core.ByJSON("email"))}, {named("body", perMinute(1, core.ByBody()))}}}
	a.on("POST /").run(t, func(t *testing.T, s site) {
		equal(t, "body", s.do("POST /\nContent-Type: application/json\n\n"+body).Body.String(), body)
	})
}

func TestOneRequestASecond(t *testing.T) {
	everywhere(perMinute(3, core.Join(core.ByIP(), core.ByRoute()))).run(t, func(t *testing.T, s site) {
		got := map[int]int{}
		for range 10 {
			got[s.do("").Code]++
			time.Sleep(time.Second)
		}
		equal(t, "answers and refusals", [2]int{got[http.StatusOK], got[http.StatusTooManyRequests]}, [2]int{3, 7})
	})
}

// One middleware value can be mounted twice, and one recorder can serve twice.
func TestOneGateMetTwice(t *testing.T) {
	for _, style := range []core.HeaderStyle{core.HeadersX, core.HeadersNone} {
		gate, err := newLimiter(t, core.Config{Headers: style}).Gate(perMinute(2, core.ByIP()))
		if err != nil {
			t.Fatal(err)
		}
		limit, handled := chilimit.FromGate(gate), 0
		handler, w := limit(limit(limit(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { handled++ })))), httptest.NewRecorder()
		for range 3 {
			handler.ServeHTTP(w, newRequest(""))
		}
		equal(t, "handled", handled, 2)
	}
}

func TestRuleMetAgainBehindOtherHeaders(t *testing.T) {
	limiter, rule := newLimiter(t, core.Config{}), perMinute(2, core.ByIP())
	inner := chilimit.New(limiter, rule)(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	s := site{Handler: chilimit.New(limiter, rule)(http.TimeoutHandler(inner, time.Hour, "")), t: t}
	s.expect("200 200 429", "", "", "")
}

func TestHandlerMayAddToTheHeaders(t *testing.T) {
	everywhere(perMinute(200, core.ByIP())).serving(func(w http.ResponseWriter, _ *http.Request) {
		for _, name := range quota[:2] {
			w.Header().Add(name, "upstream")
		}
	}).run(t, func(t *testing.T, s site) {
		first, second := s.do(""), s.do("")
		equal(t, "first", headers(first.Header(), quota[:2]...), "200&upstream|199&upstream")
		equal(t, "second", headers(second.Header(), quota[:2]...), "200&upstream|198&upstream")
	})
}
