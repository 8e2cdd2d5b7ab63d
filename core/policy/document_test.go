package policy

import (
	"encoding/binary"
	"fmt"
	"net/http"
	"net/http/httptest"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"time"
	"unicode/utf16"

	"golang.org/x/text/encoding/unicode"

	"github.com/sluice/sluice/core"
)

// show returns each field of a rule that is set, by its name.
func show(rule core.Rule) map[string]string {
	fields := map[string]string{}
	for field, v := range reflect.ValueOf(rule).Fields() {
		switch {
		case v.IsZero():
		case v.Kind() == reflect.Func:
			fields[field.Name] = "set"
		default:
			fields[field.Name] = fmt.Sprint(v.Interface())
		}
	}
	return fields
}

func TestEveryRuleFieldCanBeSaid(t *testing.T) {
	zone := func(name string) *time.Location {
		zone, err := time.LoadLocation(name)
		check(t, err)
		return zone
	}
	c := functions()
	want := []core.Rule{{
		Name: "api", Limit: core.TokenBucket(100, time.Minute).Burst(20).WarmUp(30 * time.Second),
		Routes: []string{"/api/*", "GET /users/{id}"}, Except: []string{"/api/health"}, Key: core.Join(core.ByUser(), core.ByRoute()),
		Plans: map[string]core.Limit{
			"Pro": core.TokenBucket(1000, time.Minute).Burst(200), "team": core.TokenBucket(5000, time.Minute),
			"free": core.Calendar(100, core.Day, zone("Asia/Tokyo")), "internal": core.Unlimited(),
		},
		LimitFor: c.Limits["contract"],
	}, {
		Name: "login", Limit: core.SlidingWindow(5, 15*time.Minute), Routes: []string{"POST /login"},
		Key: core.Join(core.ByIP(), core.IgnoreCase(core.ByJSON("email"))), Refund: core.Succeeded, ResetOn: core.Succeeded,
		Ban: time.Hour, BanMax: day, Status: 403, Message: "Trop d'essais, réessayez.", OnStoreError: core.FailClosed, IgnoreAllow: true,
	}, {
		Name: "tokens", Limit: core.FixedWindow(10_000, day), Key: core.FirstOf(core.ByBearer(), core.ByHeader("X-Api-Key"), core.ShownAs("Org", c.Keys["tenant"])),
		Cost: c.Costs["tokens"], Settle: true, When: c.Conditions["paid"], Header: "X-Tokens", OnRefuse: c.Refusals["page"],
	}, {
		Name: "even", Limit: core.LeakyBucket(1, 2*time.Second).Queue(4), Wait: 10 * time.Second, OnStoreError: core.FailOpen,
		Key: core.Join(core.ByCookie("session"), core.ByQuery("q"), core.ByParam("id"), core.ByForm("to")),
	},
		{Name: "monthly", Limit: core.Calendar(1000, core.Month, zone("Europe/Berlin")).StartDay(17), Key: core.Global(), Shadow: true, WarnAt: []float64{1, 0.57}},
		{Name: "twice", Limit: core.Cooldown(5 * time.Second), Key: core.Join(core.ByUser(), core.ByBody()), Local: true},
		{Name: "reports", Limit: core.Concurrency(2).Queue(10).DropOldest()},
		{Name: "uploads", Limit: core.Bandwidth(512<<10, time.Second).Upload()},
		{Name: "chat", Limit: core.FixedWindow(10, time.Second), Advance: 250 * time.Millisecond, Events: []string{"message", "typing"}, Key: core.Join(core.ByConnection(), core.ByEvent())},
		{Name: "deadline", Limit: core.Unlimited(), Timeout: 2500 * time.Millisecond},
		{
			Name: "overload", Limit: core.Adaptive().Max(500).Latency(2 * time.Second), Key: core.Global(),
			Priority: func(*core.Request) int { return 0 }, FairBy: core.ByIP(),
		},
	}
	got := open(t, everything(t), c).Gate().Rules()
	if len(got) != len(want) {
		t.Fatalf("%d rules, want %d", len(got), len(want))
	}
	for i := range want {
		if !reflect.DeepEqual(show(got[i]), show(want[i])) {
			t.Errorf("got  %v\nwant %v", show(got[i]), show(want[i]))
		}
	}
	for field := range reflect.TypeFor[core.Rule]().Fields() {
		if !slices.Contains(ruleFields, fieldName(field.Name)) || !slices.ContainsFunc(got, func(r core.Rule) bool { return show(r)[field.Name] != "" }) {
			t.Errorf("Rule.%s cannot be said, or testdata/everything.yaml does not say it", field.Name)
		}
	}

	login, tokens, w := got[1], got[2], httptest.NewRecorder()
	for status, refunded := range map[int]bool{-1: false, 199: false, 200: true, 299: true, 300: false, 500: true, 504: true, 505: false, 600: false} {
		if login.Refund(status) != refunded || login.ResetOn(status) {
			t.Errorf("status %d: refund %t, reset %t", status, login.Refund(status), login.ResetOn(status))
		}
	}
	tokens.OnRefuse(w, nil, core.Pass{})
	if !login.ResetOn(204) || tokens.Cost(nil) != 7 || tokens.When(&core.Request{}) || w.Code != http.StatusTeapot || got[0].LimitFor(nil) != core.Concurrency(9) {
		t.Error("a function is not the one that the file names")
	}
}

func TestRead(t *testing.T) {
	doc, err := Read("testdata/everything.yaml")
	check(t, err)
	for _, c := range [][2]any{
		{doc.Limiter, core.Config{
			TrustedProxies: []string{"private", "203.0.113.0/24"}, ClientIPHeader: "X-Real-Ip",
			IPv6Prefix: 56, MaxBody: 1 << 20, MaxWaiters: 500, Headers: core.HeadersBoth,
		}},
		{doc.Policy.Allow, []string{"192.0.2.0/24"}},
		{doc.Policy.Deny, []string{"198.51.100.7", "2001:db8::/32", "user:mallory"}},
		{doc.Policy.Rules[0].Limit, core.TokenBucket(100, time.Minute).Burst(20).WarmUp(30 * time.Second)},
		{doc.Rules[1].Text(), "5 per 15m (sliding-window) for each IP and JSON field email in any letter case; on POST /login; " +
			"a 2xx or 500-504 answer is refunded; a 204 answer clears the count; using up the limit bans for 1h; " +
			"a repeat doubles the ban, up to 24h; applies to the allow list too; refuses everything while the store fails; " +
			`refuses with status 403; refuses with the message "Trop d'essais, réessayez."`},
		{doc.Rules[1].Line, 34},
		{doc.Rules[2].Functions, []Function{{"key", "tenant"}, {"cost", "tokens"}, {"when", "paid"}, {"on_refuse", "page"}}},
		{doc.Policy.Rules[2].Cost(nil), int64(1)},
		{doc.Rules[4].Text(), "1000 per month in Europe/Berlin (calendar, start day 17) for everyone together; on every request; " +
			"warns at 57% and 100% of the limit; in shadow, so it never refuses"},
		{mustRead(t, oneRule("limit: 1/s", `key: {shown_as: {org: "header:X-Org"}}`)).Rules[0].Text(),
			"1 per 1s (sliding-window) for each header X-Org (shown as org); on every request"},
		{mustRead(t, oneRule("strategy: leaky-bucket", "limit: 5/s")).Policy.Rules[0].Limit.QueueSize(), int64(5)},
		{mustRead(t, oneRule("limit: 1/s", `events: ["a\e[2J\nb"]`)).Rules[0].Text(), `1 per 1s (sliding-window) for each IP; on the event a\x1b[2J\nb`},
	} {
		if !reflect.DeepEqual(c[0], c[1]) {
			t.Errorf("got  %+v\nwant %+v", c[0], c[1])
		}
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	clean := everything(t)
	meaning := func(text string) string {
		doc := mustRead(t, text)
		out := fmt.Sprint(doc.Limiter, doc.Policy.Allow, doc.Policy.Deny)
		for _, rule := range doc.Rules {
			out += fmt.Sprintln(rule.Name, rule.Text())
		}
		return out
	}
	replace := func(pattern string, f func(string) string) string {
		return regexp.MustCompile(pattern).ReplaceAllStringFunc(clean, f)
	}
	const fieldNames = `(?m)^(  - |    )?[a-z][a-z_6]*:\s`
	wide, err := binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune("\uFEFF"+clean)))
	check(t, err)
	for name, text := range map[string]string{
		"BOM":              "\uFEFF" + clean,
		"UTF-16":           string(wide),
		"CRLF":             strings.ReplaceAll(clean, "\n", "\r\n"),
		"blank lines":      strings.ReplaceAll(clean, "\n", "  \n\n"),
		"no last newline":  strings.TrimSpace(clean),
		"document markers": "---\n" + clean + "...\n---\n",
		"capital fields":   replace(fieldNames, strings.ToUpper),
		"hyphens":          replace(fieldNames, func(s string) string { return strings.ReplaceAll(s, "_", "-") }),
		"no underscores":   replace(fieldNames, func(s string) string { return strings.ReplaceAll(s, "_", "") }),
		"capital values":   replace(`(strategy|limit|ban|ban_max|refund|on_store_error|headers|shadow|max_body): [^{\n,]+\n|\[user, route\]|unlimited|private|first_of`, strings.ToUpper),
		"quoted numbers":   replace(`(?m) \d+$`, func(s string) string { return ` "` + s[1:] + `"` }),
		"leading zeros":    strings.ReplaceAll(clean, "burst: 20\n", "burst: 020\n"),
		"yes":              strings.ReplaceAll(clean, ": true", ": Yes"),
		"spaces in keys":   strings.ReplaceAll(clean, `"header:X-Api-Key"`, "header: X-Api-Key"),
	} {
		if got, want := meaning(text), meaning(clean); text == clean || got != want {
			t.Errorf("%s: got\n%swant\n%s", name, got, want)
		}
	}
}

func TestRulesOfOneNameShareACounter(t *testing.T) {
	f := open(t, "rules: [{name: a, limit: 2/1h}, {name: a, limit: 2 per hour}]", Config{})
	f.expectAllowed(2, 3)
}

func TestAZoneMayBeAnyNameThatLoads(t *testing.T) {
	limit, err := core.ParseLimit("5 per day in ./Europe/Berlin (calendar)")
	if _, loads := time.LoadLocation("./Europe/Berlin"); (err == nil) != (loads == nil) {
		t.Errorf("got %v, %v, and the zone gives %v", limit, err, loads)
	}
}

func TestWhatOtherToolsWrite(t *testing.T) {
	const text = "%YAML 1.2\n---\nmax_body: 1.048576e+06\nmax_waiters: 1E3\nproxy_hops: 2\nclient_ip_header: forwarded\nrules: [{name: a, limit: 1e+06/day}]\n"
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	check(t, err)
	for _, text := range []string{text, "# 100%\n" + text, "\ufeff" + text, wide} {
		doc := mustRead(t, text)
		if c := doc.Limiter; c.MaxBody != 1<<20 || c.MaxWaiters != 1000 || c.ProxyHops != 2 || doc.Policy.Rules[0].Limit.Count() != 1e6 {
			t.Errorf("%q: got %+v", text, doc)
		}
	}
	_, err = read("max_waiters: 1.5e-1\nrules: []")
	expectError(t, err, "is not a whole number")
}
