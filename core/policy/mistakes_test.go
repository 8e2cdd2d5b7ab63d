package policy

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluice/sluice/core"
)

func TestAllMistakesComeAtOnce(t *testing.T) {
	_, err := read(`trusted_proxy: [private]
deny: [198.51.100.7, 10.0.0.0/33]
rules:
  - name: api
    limit: 100/1m
    routes:
      - /api/*
      - api/v2
    header: X Tokens
  - name: login
    limt: 5/15m
    key: [ip, "jsn:email"]
  - limit: 5/15m
    burst: 2
  - {name: twin, limit: 1/s}
  - {name: twin, limit: 2/s}
`)
	want := `limits.yaml:1: unknown field "trusted_proxy"; did you mean "trusted_proxies"?
limits.yaml:2: deny: "10.0.0.0/33" is not a client; write a CIDR, an address or user:NAME
limits.yaml:8: rule "api": routes: "api/v2" is not a pattern: write a path that starts with "/", after one method or none, such as "POST /login"
limits.yaml:9: rule "api": header: "X Tokens" cannot start a header's name; use letters, digits and hyphens, as in "X-Tokens"
limits.yaml:10: rule "login": it has no limit; add one, such as "limit: 100/1m" or "limit: unlimited"
limits.yaml:11: rule "login": unknown field "limt"; did you mean "limit"?
limits.yaml:12: rule "login": key: "jsn:email" is unknown; did you mean "json:email"?
limits.yaml:13: rule 3: it has no name; add one for its counter, such as "name: api"
limits.yaml:14: rule 3: burst needs strategy token-bucket, but this rule is sliding-window
limits.yaml:16: rule "twin": name: another rule of this name is 1 per 1s (sliding-window) by ip, and this one is 2 per 1s (sliding-window) by ip; rename one, or make them equal`
	if fmt.Sprint(err) != want {
		t.Errorf("got\n%v\nwant\n%s", err, want)
	}
}

func TestOneMistakeGivesOneLine(t *testing.T) {
	with := func(fields ...string) string { return oneRule(append([]string{"limit: 1/s"}, fields...)...) }
	slots := func(field string) string { return oneRule("strategy: concurrency", "limit: 1", field) }
	for _, c := range [][2]string{
		{"", `:1: the file is empty`},
		{"# nothing\n---\n", `:1: the file is empty`},
		{"deny: [192.0.2.1]", `:1: the file has no rules`},
		{"rules:\n", `:1: rules has no value`},
		{"rules:\n  name: a", `:2: rules: this is not a list`},
		{"- name: a", `:1: the file has no fields`},
		{"rules: [a]", `:1: rule 1: it has no fields`},
		{"rules: []\n---\nrules: []", `:3: a second document starts here`},
		{"rules:\n\t- name: a", `:2: this is not valid YAML: found character that cannot start any token; line 2 is indented with a tab`},
		{"rules:\n- name:\u00a0a\n  limit: 1/s", `line 2 has a no-break space`},
		{"```yaml\nrules: []\n```", "remove the lines with Markdown's"},
		{"rules: [{name: a, strategy: bandwidth, limit: 1,5MB/s}]", `limit: "1,5MB/s" is ambiguous`},
		{"rules: []\n# \n# caf\xe9 au lait\n", `:3: this is not valid YAML`},
		{"rules: []\nstrategy: token-buket", `:2: strategy: "token-buket" is unknown; did you mean "token-bucket"?`},
		{"rules: []\nlimit: 1/s", `:2: unknown field "limit"; it is a field of a rule`},
		{"rules: []\nwhitelist: []", `did you mean "allow"?`},
		{"rules: []\nzzz: 1", `use rules, strategy, allow`},
		{"rules: []\ntrusted_proxies: [lan]", `:2: trusted_proxies: "lan" is not a proxy`},
		{"rules: []\nclient_ip_header: X-Real-IP", `:2: client_ip_header would never be read`},
		{"rules: []\ntrusted_proxies: unix\nclient_ip_header: a b", `:3: client_ip_header: "a b" is not a header's name`},
		{"rules: []\nipv6_prefix: 129", `from 1 to 128`},
		{"rules: []\ndeny: [user: mallory]", `:2: deny: this is a map; give one value, in quotes`},
		{"rules: [{name: \"a\\nb\", limit: 1/s}]", `rule "a\nb": name: it has a character that cannot be printed`},
		{"rules: [{name: null, limit: 1/s}]", `rule 1: name has no value`},
		{with("warn_at: 80"), `:4: rule "a": warn_at: "80" is not a share of the limit; write one above 0 and up to 100%, such as 80%`},
		{with("warn_at: [80%, 0.8]"), `:4: rule "a": warn_at: 0.8 is given twice`},
		{slots("warn_at: 80%"), `:5: rule "a": strategy concurrency cannot have warn_at`},
		{with("start_day: 2"), `:4: rule "a": start_day needs strategy calendar`},
		{oneRule("strategy: calendar", "limit: 1/day", "start_day: 2"), `:5: rule "a": start_day needs a limit by the month`},
		{oneRule("strategy: calendar", "limit: 1/month", "start_day: last"), `:5: rule "a": start_day: "last" is not a day of the month`},
		{oneRule("strategy: calendar", "limit: 1/month", "start_day: 2", "plans: {pro: 9/month}"), `:6: rule "a": plan "pro": it would start on the 1st`},
		{with("key: {shown_as: org}"), `:4: rule "a": key: shown_as takes one name and its key`},
		{with("key: {shown_as: {org: usr}}"), `did you mean "user"?`},
		{with("key: {shown_as: {my org: user}}"), `:4: rule "a": key: "my org" cannot name a part`},
		{with("Limit: 2/s"), `:4: rule "a": "Limit" is on line 3 already`},
		{with("window: 1m"), `:4: rule "a": unknown field "window"; write it in the limit`},
		{with("deny: []"), `it belongs at the top level`},
		{with("strategy: gcra", "burst: 3"), `:4: rule "a": strategy: "gcra" is unknown; use adaptive, bandwidth`},
		{with("strategy: token-bucket", "burst: 0"), `:5: rule "a": burst: "0" would hold nothing`},
		{with("strategy: calendar", "zone: Mars/Olympus"), `:5: rule "a": zone: "Mars/Olympus" is not a time zone`},
		{with("queue: 3"), `queue needs strategy leaky-bucket or concurrency`},
		{with("plans:", "  pro: {limit: 2/s, burst: 3}"), `:5: rule "a": plan "pro": burst needs strategy token-bucket, but this plan is sliding-window`},
		{with("strategy: calendar", "zone: Asia/Tokyo", "plans: {pro: 9/day}"), `:6: rule "a": plan "pro": it would count in UTC, as a plan does not inherit zone; give it "zone: Asia/Tokyo"`},
		{oneRule("strategy: bandwidth", "limit: 1MB/s", "upload: true", "plans: {pro: {limit: 9MB/s}}"), `:6: rule "a": plan "pro": it would pace downloads`},
		{with("events: say, typing"), `:4: rule "a": events: "say, typing" looks like several values`},
		{"deny: user:ada,user:bob\nrules: []", `:1: deny: "user:ada,user:bob" looks like several values`},
		{with("key: json:email, ip"), `put them in a list: [json:NAME, ip]`},
		{with("plans: [pro]"), `plans: this is not a map`},
		{with("ban: 60", "ban_max: 1h"), `:4: rule "a": ban: "60" has no unit of time`},
		{with("ban: 2h", "ban_max: 1h"), `:5: rule "a": ban_max: it is 1h0m0s; set ban, the first ban, to that or less`},
		{with("ban:"), `ban has no value`},
		{with("routes: []"), `routes is empty`},
		{with("routes:"), `routes is empty`},
		{with("routes: /a, /b"), `put them in a list`},
		{with("routes: [/users/{id}]"), `:4: this is not valid YAML`},
		{with("refund: [success]"), `"success" is not a status`},
		{with("refund: 504-500"), `is not a status`},
		{with("status: 200"), `from 400 to 599`},
		{with("shadow: maybe"), `neither true nor false`},
		{with("message: [a]"), `message: this is a list`},
		{with("cost: 5"), `cost: "5" is a number`},
		{with("on_store_error: close"), `did you mean "closed"?`},
		{with("key: usr"), `did you mean "user"?`},
		{with("key: header"), `write header:NAME`},
		{with("key: header:A, ip"), `put them in a list`},
		{with("key: user:ada"), `takes no name`},
		{with("key: []"), `the list is empty`},
		{with("key: {frist_of: [ip]}"), `did you mean "first_of"?`},
		{with("key: {join: ip, first_of: ip}"), `has one field`},
		{with("key: [" + strings.Repeat("ip,", 100) + "]"), `over 64 parts`},
		{with("<<: 3"), `"<<" merges maps`},
		{slots("ban: 1h"), `:5: rule "a": strategy concurrency cannot have ban; move that`},
		{slots("reset_on: 2xx"), `:5: rule "a": strategy concurrency cannot have reset_on`},
		{slots("drop_oldest: true"), `:5: rule "a": drop_oldest needs a queue to drop from; add one with queue`},
		{with("ban: 1h", "plans:", "  Ban: {strategy: concurrency, limit: 1}"), `:6: rule "a": plan "Ban": strategy concurrency cannot have ban`},
	} {
		_, err := read(c[0])
		if expectError(t, err, c[1]); strings.Contains(fmt.Sprint(err), "\n") {
			t.Errorf("one mistake gives\n%v", err)
		}
	}
}

func TestWhatOnlyLooksLikeAMistake(t *testing.T) {
	for _, text := range []string{
		oneRule("strategy: calendar", "limit: 1/day", "zone: UTC", "plans: {pro: 9/day}"),
		oneRule("strategy: calendar", "limit: 1/day", "zone: Asia/Tokyo",
			"plans: {a: unlimited, b: 0, c: {limit: 9/day, zone: UTC}, d: {limit: 9/s, strategy: fixed-window}}"),
		oneRule("strategy: bandwidth", "limit: 1MB/s", "upload: true", "plans: {a: unlimited, b: {limit: 9MB/s, upload: false}}"),
		oneRule("strategy: bandwidth", "limit: 1MB/s", "upload: false", "plans: {pro: 9MB/s}"),
		oneRule("limit: 1/s", `events: "hello, world"`, "routes: /users/{id:[0-9]{1,9}}"),
	} {
		if _, err := read(text); err != nil {
			t.Errorf("%s\ngives %v", text, err)
		}
	}
}

func TestOpenChecksTheFileAgainstTheProgram(t *testing.T) {
	config := functions()
	config.Conditions, config.Limiter.IPv6Prefix = nil, 48
	_, err := Open(save(t, oneRule("limit: 1/s", "cost: token", "when: paid", "key: tenant")+"ipv6_prefix: 56\n"), config)
	expectError(t, err, `:4: rule "a": cost: "token" is not in the program's policy.Config.Costs; did you mean "tokens"?`)
	expectError(t, err, `:5: rule "a": when: "paid" is not in the program's policy.Config.Conditions; add it there`)
	expectError(t, err, `:6: rule "a": key: "tenant" is one of the program's keys; write func:tenant`)
	expectError(t, err, `:7: ipv6_prefix differs from what the program sets`)

	_, err = Open(save(t, oneRule("limit: 1/s", "when: paid")), Config{Conditions: map[string]func(*core.Request) bool{"paid": nil}})
	expectError(t, err, `:4: rule "a": when: "paid" is nil in the program's policy.Config.Conditions`)

	_, err = Open(save(t, "rules: []"), Config{Limiter: core.Config{Deny: []string{"nobody"}}})
	expectError(t, err, "Config.Deny")
	if _, err = Open(filepath.Join(t.TempDir(), "none.yaml"), Config{}); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing file gives %v", err)
	}
}

func TestOversizedInput(t *testing.T) {
	padded := func(size int) string { return "rules: []\n#" + strings.Repeat("x", size-11) }
	_, err := Read(save(t, padded(maxFileSize)))
	check(t, err)
	_, err = Read(save(t, padded(maxFileSize+1)))
	expectError(t, err, "limits.yaml: the file is over 8 MiB")

	lists, merges := "x-0: &a0 [ip]\n", "x-0: &a0 {name: a}\n"
	for i := range 40 {
		lists += fmt.Sprintf("x-%d: &a%[1]d [*a%d, *a%[2]d, *a%[2]d]\n", i+1, i)
		merges += fmt.Sprintf("x-%d: &a%[1]d {<<: [*a%d, *a%[2]d, *a%[2]d]}\n", i+1, i)
	}
	for _, c := range [][2]string{
		{lists + oneRule("limit: 1/s", "key: *a40"), "aliases expand to over 1 MiB"},
		{merges + "rules: [*a40]", "aliases expand to over 1 MiB"},
		{"x-a: &a " + strings.Repeat("x", 1<<16) + "\ndeny: [" + strings.Repeat("*a,", 100) + "]", "aliases expand to over 1 MiB"},
		{oneRule("limit: 1/s", "key: &k [ip, *k]"), "without end"},
		{"rules: " + strings.Repeat("[", 100_000), "nest no more than 32 deep"},
		{oneRule("limit: " + strings.Repeat("9", 100_000) + "/s"), "is too long"},
		{"rules: []\ndeny: [" + strings.Repeat("a,", 4_000_000) + "]", ":2: the file has over a million entries"},
		{"deny:\n" + strings.Repeat("-\n", 4_000_000), ":1000001: the file has over a million entries"},
		{"rules: [" + strings.Repeat("x,", 1000) + "]", "there are more mistakes; mend these 100 first"},
	} {
		_, err := read(c[0])
		if expectError(t, err, c[1]); len(fmt.Sprint(err)) > 20_000 {
			t.Errorf("the error for %q has %d bytes", c[1], len(err.Error()))
		}
	}
}
