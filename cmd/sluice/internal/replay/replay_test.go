package replay

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/cmd/sluice/internal/accesslog"
	"github.com/sluice/sluice/core/policy"
)

// noon is half a day before Berlin's clocks go back.
var noon = time.Date(2026, 10, 24, 12, 0, 0, 0, time.UTC)

// logOf makes a JSON log of rows such as "1.5s 192.0.2.1 GET /a 200 plan=pro".
func logOf(rows ...string) string {
	var b strings.Builder
	for _, row := range rows {
		f := strings.Fields(row)
		d, _ := time.ParseDuration(f[0])
		fmt.Fprintf(&b, `{"ts":%d,"ip":%q,"method":%q,"path":%q,"status":%s`, noon.Add(d).UnixMicro(), f[1], f[2], f[3], f[4])
		for _, extra := range f[5:] {
			name, value, _ := strings.Cut(extra, "=")
			fmt.Fprintf(&b, ",%q:%q", name, strings.ReplaceAll(value, "+", " "))
		}
		b.WriteString("}\n")
	}
	return b.String()
}

func replay(t *testing.T, yaml, log string, config Config) *Result {
	t.Helper()
	path := filepath.Join(t.TempDir(), "limits.yaml")
	if err := os.WriteFile(path, []byte(yaml), 0o600); err != nil {
		t.Fatal(err)
	}
	doc, err := policy.Read(path)
	if err != nil {
		t.Fatal(err)
	}
	var skips accesslog.Skips
	logConfig := accesslog.Config{Now: noon}
	Needs(doc, &logConfig)
	l, err := accesslog.NewLog("access.log", strings.NewReader(log), logConfig, &skips)
	if err != nil {
		t.Fatal(err)
	}
	config.Top = 10
	result, err := Run(doc, []*accesslog.Log{l}, &skips, config)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

// summary gives the totals, and each rule's refused of matched with its most refused.
func summary(r *Result) string {
	s := fmt.Sprintf("refused %d denied %d delayed %d", r.Refused, r.Denied, r.Delayed)
	for _, rule := range r.Rules {
		if rule.Judged {
			s += fmt.Sprintf("; %s %d/%d %v", rule.Name, rule.Refused, rule.Matched, rule.MostRefused)
		}
		for _, note := range rule.Notes {
			if !strings.Contains(note, "few clients") {
				s += " (" + note + ")"
			}
		}
	}
	return strings.Join(append([]string{s}, r.Warnings...), "! ")
}

// A proxy may add a line to the header, after one that the client has sent.
func TestEveryLineOfTheForwardingHeaderCounts(t *testing.T) {
	for header, client := range map[string]string{"X-Forwarded-For": "192.0.2.1", "X-Client": "10.0.0.2"} { // only the first is a chain
		log := `{"ts":1772452800,"status":200,"request":{"remote_ip":"10.0.0.1","method":"GET","uri":"/","headers":{"` + header + `":["192.0.2.9","192.0.2.1","10.0.0.2"]}}}`
		got := summary(replay(t, "trusted_proxies: [private]\nclient_ip_header: "+header+"\nrules: [{name: a, limit: 0/1m}]", log, Config{}))
		if want := "refused 1 denied 0 delayed 0; a 1/1 [{ip=" + client + " 1}]"; got != want {
			t.Errorf("%s: got %s", header, got)
		}
	}
}

func TestScenarios(t *testing.T) {
	for _, c := range []struct {
		name, policy string
		routes, rows []string
		want         string // the start of the summary
	}{{
		name: "quota is back at exactly the window's end", policy: `rules: [{name: a, limit: 1/1m}]`,
		rows: []string{"0s 192.0.2.1 GET / 200", "59.999s 192.0.2.1 GET / 200", "60s 192.0.2.1 GET / 200"},
		want: "refused 1 denied 0 delayed 0; a 1/3 [{ip=192.0.2.1 1}]",
	}, {
		name: "statuses drive refunds and bans", policy: `rules: [{name: a, routes: [POST /login], limit: 2/1m, refund: [2xx], ban: 1h}]`,
		rows: []string{
			"0s 192.0.2.1 POST /login 200", "1s 192.0.2.1 POST /login 200", "2s 192.0.2.1 POST /login 401", "3s 192.0.2.1 POST //%6cogin?a 401",
			"30m 192.0.2.1 POST http://example.com/login 200", "31m 192.0.2.1 GET /login 200", "61m 192.0.2.1 POST /login 200",
		},
		want: "refused 1 denied 0 delayed 0; a 1/6",
	}, {
		name: "a disconnect keeps its charge", policy: `rules: [{name: a, limit: 1/1m, refund: [4xx]}]`,
		rows: []string{"0s 192.0.2.1 GET / 404", "0s 192.0.2.1 GET / 499", "0s 192.0.2.1 GET / 404"},
		want: "refused 1 denied 0 delayed 0; a 1/3",
	}, {
		name: "lists", policy: "allow: [192.0.2.1]\ndeny: [192.0.2.2, 'user:eve']\nrules: [{name: a, limit: 0/1m}]",
		rows: []string{"0s 192.0.2.1 GET / 200", "0s 192.0.2.2 GET / 200", "0s 192.0.2.1 GET / 200 user=eve", "0s 2001:db8::1 GET / 200"},
		want: "refused 3 denied 2 delayed 0; a 1/1 [{ip=2001:db8::/64 1}]",
	}, {
		name: "a shadow refuses nothing, and two objections are one refusal", policy: `rules: [{name: a, limit: 1/1m, shadow: true}, {name: b, limit: 2/1m}, {name: c, limit: 2/1h, key: global}]`,
		rows: []string{"0s 192.0.2.1 GET / 200", "1s 192.0.2.1 GET / 200", "2s 192.0.2.1 GET / 200"},
		want: "refused 1 denied 0 delayed 0; a 2/3 [{ip=192.0.2.1 2}]; b 1/3 [{ip=192.0.2.1 1}]; c 1/3 [{everyone 1}]",
	}, {
		name: "waiting takes no real time", policy: `rules: [{name: a, strategy: leaky-bucket, limit: 1/1h, queue: 5, timeout: 150m}]`,
		rows: []string{"0s 192.0.2.1 GET / 200", "0s 192.0.2.1 GET / 200", "0s 192.0.2.1 GET / 200", "0s 192.0.2.1 GET / 200"},
		want: "refused 1 denied 0 delayed 2; a 1/4 [{ip=192.0.2.1 1}] (no handler runs",
	}, {
		name: "a trusted proxy", policy: "trusted_proxies: [private]\nrules: [{name: a, limit: 0/1m}]",
		rows: []string{"0s 10.0.0.1 GET / 200 http_x_forwarded_for=192.0.2.9,192.0.2.1", "0s 192.0.2.1 GET / 200 http_x_forwarded_for=192.0.2.9"},
		want: "refused 2 denied 0 delayed 0; a 2/2 [{ip=192.0.2.1 2}]",
	}, {
		name: "a proxy that is not trusted", policy: "rules: [{name: a, limit: 0/1m}]",
		rows: []string{"0s 10.0.0.1 GET / 200 http_x_forwarded_for=192.0.2.1"},
		want: "refused 1 denied 0 delayed 0; a 1/1 [{ip=10.0.0.1 1}]! requests that count as their proxy's: 1;",
	}, {
		name: "a list for a client", policy: "trusted_proxies: [private]\nclient_ip_header: X-Real-IP\nrules: [{name: a, limit: 0/1m}]",
		rows: []string{"0s 192.0.2.9,192.0.2.1,10.0.0.1 GET / 200", "0s 10.0.0.9,192.0.2.1 GET / 200", "0s unknown,192.0.2.1 GET / 200"},
		want: "refused 3 denied 0 delayed 0; a 3/3 [{ip=192.0.2.1 3}]",
	}, {
		name: "a list and hops", policy: "trusted_proxies: [private]\nproxy_hops: 2\nrules: [{name: a, limit: 0/1m}]",
		rows: []string{"0s 192.0.2.9,192.0.2.1,198.51.100.1 GET / 200"},
		want: "refused 1 denied 0 delayed 0; a 1/1 [{ip=192.0.2.1 1}]",
	}, {
		name: "a list and no trusted proxy", policy: "rules: [{name: a, limit: 0/1m}]",
		rows: []string{"0s 192.0.2.1,10.0.0.1 GET / 200", "0s 192.0.2.1,198.51.100.1 GET / 200"},
		want: "refused 2 denied 0 delayed 0; a 2/2 [{ip=10.0.0.1 1} {ip=198.51.100.1 1}]! requests that count as their proxy's: 1; " +
			"to read X-Forwarded-For, list the proxy in trusted_proxies! requests that count as the last address of a forwarded list: 1;",
	}, {
		name: "a log that has only the proxy", policy: "trusted_proxies: [private]\nrules: [{name: a, limit: 0/1m}]",
		rows: []string{"0s 10.0.0.1 GET / 200"},
		want: "refused 1 denied 0 delayed 0; a 1/1 [{ip=10.0.0.1 1}]! requests from a private address that name no other client: 1;",
	}, {
		name: "a query asks for another method", policy: "rules: [{name: a, routes: [DELETE /a], limit: 0/1m}]",
		rows: []string{"0s 192.0.2.1 POST /a?_method=DELETE 200", "0s 192.0.2.1 POST /a?b 200"},
		want: "refused 1 denied 0 delayed 0; a 1/1",
	}, {
		name: "a Unix socket", policy: "trusted_proxies: [unix]\nrules: [{name: a, limit: 1/1m}]",
		rows: []string{"0s 192.0.2.1 GET / 200", "0s unix: GET / 200 http_x_forwarded_for=192.0.2.1", "0s unix: GET / 200"},
		want: "refused 2 denied 0 delayed 0; a 2/3 [{ip=192.0.2.1 1}]! requests refused for having no address: 1;",
	}, {
		name: "plans and users", policy: `rules: [{name: a, limit: 1/1m, key: user, plans: {pro: 2/1m}}]`,
		rows: []string{"0s 192.0.2.1 GET / 200 user=a plan=pro", "0s 192.0.2.1 GET / 200 user=a plan=pro", "0s 192.0.2.1 GET / 200 user=b", "0s 192.0.2.2 GET / 200 user=b"},
		want: "refused 1 denied 0 delayed 0; a 1/4 [{user=b 1}]",
	}, {
		name: "no plans and no users", policy: `rules: [{name: a, limit: 1/1m, key: user, plans: {pro: 2/1m}}]`,
		rows: []string{"0s 192.0.2.1 GET / 200"},
		want: "refused 0 denied 0 delayed 0; a 0/1 [] (the log records no plans, so its requests have the rule's own limit) (no line names a user",
	}, {
		name: "the policy's own routes", policy: `rules: [{name: a, routes: ["/u/*", "/u/{id}", /u/me], limit: 0/1m, key: route}]`,
		rows: []string{"0s 192.0.2.1 GET /u/1 200", "0s 192.0.2.1 GET /u/2 200", "0s 192.0.2.1 GET /u/me 200", "0s 192.0.2.1 GET /u/1/x 200"},
		want: "refused 4 denied 0 delayed 0; a 4/4 [{route=/u/{id} 2} {route=/u/* 1} {route=/u/me 1}] (a log has no router",
	}, {
		name: "given routes", policy: `rules: [{name: a, limit: 1/1m, key: [route, "param:id"]}]`, routes: []string{"GET /u/:id", "/v/{id:[0-9]+}"},
		rows: []string{"0s 192.0.2.1 GET /u/1 200", "0s 192.0.2.1 GET /u/2 200", "0s 192.0.2.1 GET /v/1 200", "0s 192.0.2.2 GET /u/1 200"},
		want: "refused 1 denied 0 delayed 0; a 1/4 [{route=/u/:id param:id=#",
	}, {
		name: "logged routes", policy: `rules: [{name: a, limit: 0/1m, key: route}]`,
		rows: []string{"0s 192.0.2.1 GET /u/1 200 route=/u/:id"},
		want: "refused 1 denied 0 delayed 0; a 1/1 [{route=/u/:id 1}]",
	}, {
		name: "logged credentials", policy: `rules: [{name: a, limit: 1/1m, key: [bearer, "cookie:sid", "header:Host"]}]`,
		rows: []string{
			"0s 192.0.2.1 GET / 200 http_authorization=Bearer+t cookie_sid=s host=a", "0s 192.0.2.2 GET / 200 http_authorization=Bearer+t http_cookie=sid=s host=A",
			"0s 192.0.2.2 GET / 200 http_authorization=Bearer+u cookie_sid=s host=a",
		},
		want: "refused 1 denied 0 delayed 0; a 1/3 [{bearer=#",
	}} {
		t.Run(c.name, func(t *testing.T) {
			if got := summary(replay(t, c.policy, logOf(c.rows...), Config{Routes: c.routes})); !strings.HasPrefix(got, c.want) {
				t.Errorf("\n got %s\nwant %s", got, c.want)
			}
		})
	}
}

func TestNotJudged(t *testing.T) {
	for fields, want := range map[string]string{
		`limit: 0, strategy: concurrency`:                             "in flight",
		`limit: 1MB/s, strategy: bandwidth`:                           "bandwidth",
		`limit: unlimited, strategy: concurrency, plans: {free: 1}`:   "in flight",
		`limit: 0/s, plans: {a: {strategy: bandwidth, limit: 1MB/s}}`: "bandwidth limit",
		`limit: 0/s, cost: weigh`:                                     `its cost is the function "weigh"`,
		`limit: 0/s, when: busy`:                                      `"busy"`,
		`limit: 0/s, settle: true`:                                    "settle",
		`limit: 0/s, events: [chat]`:                                  "socket events",
		`limit: 0/s, key: connection`:                                 "socket events",
		`limit: 0/s, key: [ip, "json:email"]`:                         "does not record json:email",
		`limit: 0/s, key: "header:X-Api-Key"`:                         "--field header:X-Api-Key=NAME",
		`limit: 0/s, key: bearer`:                                     "does not record bearer",
		`limit: 0/s, key: "param:id"`:                                 "--route",
	} {
		r := replay(t, "rules: [{name: a, "+fields+"}]", logOf("0s 192.0.2.1 GET / 200"), Config{})
		if rule := r.Rules[0]; r.Refused != 0 || rule.Judged || rule.Figures != nil || !strings.Contains(summary(r), want) {
			t.Errorf("%s: got %s, want %q", fields, summary(r), want)
		}
	}
}

// crowd is one request from each of n clients, and more from some.
func crowd(n int, requests func(client int) int) string {
	var rows []string
	for i := range n {
		for range requests(i) {
			rows = append(rows, fmt.Sprintf("%dms 11.0.%d.%d GET / 200", 20*i, i>>8, i&255))
		}
	}
	return logOf(rows...)
}

func TestEvictionIsReported(t *testing.T) {
	r := replay(t, `rules: [{name: a, limit: 5/1h}]`, crowd(5000, func(int) int { return 1 }), Config{Memory: 64 << 10})
	if !strings.Contains(summary(r), "raise --memory") {
		t.Errorf("got %s", summary(r))
	}
}

func TestManyClients(t *testing.T) {
	const clients = 10_000
	log := crowd(clients, func(i int) int {
		if i == 7 {
			return 50
		}
		return 1 + i%2
	})
	exact := replay(t, `rules: [{name: a, limit: 1/1s}]`, log, Config{}).Rules[0]
	if exact.Estimated || exact.Clients != clients || exact.ClientsRefused != clients/2 || exact.For999.Count != 2 {
		t.Errorf("got %+v", exact.Figures)
	}
	// A sample of 1,250 errs by 3% or so, and never in practice by 20%.
	near := func(got, want int64) bool { return want*8/10 < got && got < want*12/10 }
	got := replay(t, `rules: [{name: a, limit: 1/1s}]`, log, Config{clients: 2000}).Rules[0]
	if !got.Estimated || len(got.Notes) != 1 || got.Refused != exact.Refused || !near(got.Clients, clients) || !near(got.ClientsRefused, clients/2) ||
		got.MostRefused[0] != (Offender{"ip=11.0.0.7", 49}) || got.For99.Count != 2 || got.Outliers[0].Client != "ip=11.0.0.7" || got.Outliers[0].Needs != 50 {
		t.Errorf("got %+v", got.Figures)
	}
}

func TestTimeline(t *testing.T) {
	lines := newTimelines(time.UTC)
	var times []time.Time
	for d := time.Second; d < 100*365*day; d += d / 50 {
		times = append(times, noon.Add(d))
		lines.at(noon.Add(d).UnixMicro()).Allowed++
	}
	line := lines.finish()
	want := make([]int64, len(line.Steps))
	for _, at := range times {
		want[at.Sub(line.Start(0))/line.Length]++
	}
	for i, step := range line.Steps {
		if step.Allowed != want[i] || i >= maxSteps {
			t.Fatalf("step %d has %d, want %d", i, step.Allowed, want[i])
		}
	}
}

func TestDaysStartAtMidnight(t *testing.T) {
	for _, name := range []string{"Europe/Berlin", "Asia/Kolkata", "America/Santiago"} {
		zone, err := time.LoadLocation(name)
		if err != nil {
			t.Fatal(err)
		}
		lines, want := newTimelines(zone), map[string]int64{}
		for at := noon.Add(-100 * day); at.Before(noon.Add(50 * day)); at = at.Add(10 * time.Minute) {
			lines.at(at.UnixMicro()).Allowed++
			want[at.In(zone).Format(time.DateOnly)]++
		}
		line := lines.finish()
		for i, step := range line.Steps {
			if start := line.Start(i); step.Allowed != want[start.Format(time.DateOnly)] || start.Add(-time.Second).Day() == start.Day() {
				t.Fatalf("%s: the step from %v has %d", name, start, step.Allowed)
			}
		}
	}
}

func TestDoubtsAboutALog(t *testing.T) {
	const request = ` [02/Mar/2026:12:00:00 +0000] "GET / HTTP/1.1" 200 5` + "\n"
	for log, want := range map[string]string{
		"192.0.2.9 nginx 192.0.2.1 - -" + request:                                      "another address could be the client: 1",
		"edge-1 | 192.0.2.1 - -" + request + "web-1 | 192.0.2.1 - -" + request:         "they count twice",
		"web-1 | 192.0.2.1 - -" + request + "web-2 | 192.0.2.1 - -" + request:          "",
		"Mar  2 12:00:00 host app[1]: msg=a ip=192.0.2.1 method=GET path=/ status=200": "no year",
	} {
		got := strings.Join(replay(t, `rules: [{name: a, limit: 5/1h}]`, log, Config{}).Warnings, "\n")
		if !strings.Contains(got, want) || want == "" && got != "" {
			t.Errorf("%s\ngot the warnings %q, want %q", log, got, want)
		}
	}
}

func TestShortMemoryIsReported(t *testing.T) {
	r := replay(t, `rules: [{name: a, limit: 5/1s}]`, crowd(5000, func(int) int { return 4 }), Config{Memory: 1 << 20, Disorder: 5 * time.Minute})
	if r.Requests != 20_000 || !strings.Contains(summary(r), "memory shortened the reordering from 5m0s to ") {
		t.Errorf("got %d requests and %s", r.Requests, summary(r))
	}
}
