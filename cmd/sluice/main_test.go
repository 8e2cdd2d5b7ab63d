package main

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

const (
	samplePolicy = "../../examples/policy/limits.yaml"
	sampleLog    = "../../examples/policy/access.log"
)

func write(tb testing.TB, name, content string) string {
	tb.Helper()
	path := filepath.Join(tb.TempDir(), name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		tb.Fatal(err)
	}
	return path
}

func open(tb testing.TB, path string) *os.File {
	tb.Helper()
	file, err := os.Open(path)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { file.Close() })
	return file
}

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := io.ReadAll(open(t, path))
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func zipped(text string) string {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	_, _ = io.WriteString(w, text) // a Buffer takes everything
	w.Close()
	return b.String()
}

// succeed runs the command and returns what it prints.
func succeed(t *testing.T, stdin string, args ...string) string {
	t.Helper()
	var out, errs strings.Builder
	if code := run(args, strings.NewReader(stdin), &out, &errs); code != 0 || errs.Len() > 0 {
		t.Fatalf("sluice %q: exit code %d: %s", args, code, &errs)
	}
	return out.String()
}

func wantAll(t *testing.T, got string, want ...string) {
	t.Helper()
	for _, w := range want {
		if !strings.Contains(got, w) {
			t.Errorf("%q is missing from:\n%s", w, got)
		}
	}
}

func TestCheck(t *testing.T) {
	policy := write(t, "limits.yaml", "deny: [198.51.100.7]\nrules:\n  - {name: login, routes: [POST /login], limit: 5/15m, cost: weigh, message: Wait; retry}\n")
	wantAll(t, succeed(t, "", "check", policy),
		"is valid, with 1 rule.", "denied: 198.51.100.7", "login (line 3)", "5 per 15m", "POST /login", "weigh", `"Wait; retry"`)
}

func TestHelp(t *testing.T) {
	for _, args := range [][]string{{"--help"}, {"check", "--help"}, {"replay", "-h"}} {
		wantAll(t, succeed(t, "", args...), "Usage:", "Examples:\n  sluice ")
	}
}

func TestMistakes(t *testing.T) {
	log := write(t, "access.log", read(t, sampleLog))
	bad := write(t, "bad.yaml", "rules:\n  - {name: a, limit: lots}\n  - {name: b, limit: 1/s, brust: 2}\n")
	cut := zipped(read(t, sampleLog))
	for _, c := range []struct {
		args []string
		code int
		want string
	}{
		{[]string{"replai"}, 2, "Did you mean"},
		{[]string{"check"}, 2, "one policy file"},
		{[]string{"check", bad}, 1, "bad.yaml:2"},
		{[]string{"check", "absent.yaml"}, 1, "absent.yaml"},
		{[]string{"replay"}, 2, "needs a policy file and a log"},
		{[]string{"replay", "--jsn", samplePolicy, log}, 2, "--jsn"},
		{[]string{"replay", bad, log}, 1, "bad.yaml:3"},
		{[]string{"replay", samplePolicy, "absent.log"}, 1, "absent.log"},
		{[]string{"replay", samplePolicy, "."}, 1, "reading ."},
		{[]string{"replay", samplePolicy}, 1, "found no request in standard input"},
		{[]string{"replay", samplePolicy, bad}, 1, "bad.yaml: line 1: not a request in a known format"},
		{[]string{"replay", samplePolicy, bad}, 1, "name the fields with --field"},
		{[]string{"replay", samplePolicy, write(t, "cut.gz", cut[:len(cut)/2])}, 1, "cut.gz, after line"},
		{[]string{"replay", samplePolicy, log, log}, 2, "the same file"},
		{[]string{"replay", samplePolicy, "-", "-"}, 2, "given twice"},
		{[]string{"replay", "--html", log, samplePolicy, log}, 2, "would overwrite"},
		{[]string{"replay", "--html", "-", samplePolicy, log}, 2, "--html needs a file"},
		{[]string{"replay", "--field", "when=ts", samplePolicy, log}, 2, "WHAT=NAME"},
		{[]string{"replay", "--route", "users", samplePolicy, log}, 2, `--route "users"`},
		{[]string{"replay", "--zone", "Mars/Olympus", samplePolicy, log}, 2, "Europe/Berlin"},
		{[]string{"replay", "--memory", "1", samplePolicy, log}, 2, "64KiB"},
		{[]string{"replay", "--top", "-1", samplePolicy, log}, 2, "--top"},
		{[]string{"replay", "--reorder", "-1s", samplePolicy, log}, 2, "--reorder"},
	} {
		var out, errs strings.Builder
		code := run(c.args, strings.NewReader(""), &out, &errs)
		if code != c.code || out.Len() > 0 || !strings.Contains(errs.String(), c.want) {
			t.Errorf("sluice %q: exit code %d, output %q, errors %q; want %d and %q", c.args, code, &out, &errs, c.code, c.want)
		}
	}
}

func TestSameReportFromEverySource(t *testing.T) {
	type report struct {
		Requests, Refused, Skipped int
		Rules                      json.RawMessage
	}
	replay := func(stdin string, logs ...string) (r report) {
		if err := json.Unmarshal([]byte(succeed(t, stdin, append([]string{"replay", "--json", samplePolicy}, logs...)...)), &r); err != nil {
			t.Fatal(err)
		}
		return r
	}
	text := read(t, sampleLog)
	want := replay("", sampleLog)
	if want.Requests != strings.Count(text, "\n")-1 || want.Skipped != 1 || want.Refused == 0 {
		t.Fatalf("the sample gives %+v", want)
	}
	middle := len(text)/2 + strings.IndexByte(text[len(text)/2:], '\n') + 1
	for name, got := range map[string]report{
		"standard input":        replay(text, "-"),
		"gzip, with no LOG":     replay(zipped(text)),
		"rotated, newest first": replay("", write(t, "access.log", text[middle:]), write(t, "access.log.1.gz", zipped(text[:middle]))),
	} {
		if got.Requests != want.Requests || got.Refused != want.Refused || got.Skipped != want.Skipped || !bytes.Equal(got.Rules, want.Rules) {
			t.Errorf("%s: got %d requests, %d refused, %d skipped and\n%s", name, got.Requests, got.Refused, got.Skipped, got.Rules)
		}
	}
}

func TestFieldsAndZone(t *testing.T) {
	policy := write(t, "limits.yaml", `rules: [{name: keys, limit: 1/1m, key: "header:X-Api-Key"}]`)
	line := `{"start":"2026-03-02 09:00:00","client":{"address":"192.0.2.1"},"method":"GET","path":"/","key":"KEY"}` + "\n"
	log := strings.Repeat(strings.Replace(line, `"key"`, `"other"`, 1), 100) + line + line + strings.Replace(line, "KEY", "other", 1)
	wantAll(t, succeed(t, log, "replay", "--zone", "Europe/Berlin", "--field", "time=start", "--field", "ip=client.address",
		"--field", "header:x-api-key=key", "--field", "user=typo", policy),
		"From 2026-03-02 09:00:00 CET", "2 of 3", `warning: no line of standard input has the field "typo"`)
}

func TestLogTextStaysText(t *testing.T) {
	const markup, escapes = `<script>alert(1)</script>`, "\x1b[2J\u009b\u202e\a"
	policy := write(t, "limits.yaml", `rules:
  - {name: "<b>users", limit: 0/1m, key: user}
  - {name: tokens, limit: 0/1m, key: ["query:token", "header:User-Agent"]}`)
	log := write(t, "<i>.log", "192.0.2.1 - "+markup+escapes+` [02/Mar/2026:09:00:00 +0000] "GET /?token=SECRET HTTP/1.1" 200 1 "-" "SECRET"
`+markup+escapes+`
192.0.2.1 - - [02/Mar/2026:09:00:00 +0000] "GET /?token=SECRET
192.0.2.1 - - [02/Mar/2026:09:00:00 +0000] "-" 400 0 "-" "SECRET"
{"password":"SECRET"}
Authorization: Bearer SECRET`)
	path := filepath.Join(t.TempDir(), "report.html")
	text, data := succeed(t, "", "replay", "--html", path, policy, log), succeed(t, "", "replay", "--json", policy, log)
	page := read(t, path)
	for _, out := range []string{text, data, page} {
		if strings.Contains(out, "SECRET") || strings.ContainsFunc(out, func(r rune) bool { return r != '\n' && !strconv.IsPrint(r) }) {
			t.Errorf("a secret or a control character is in %q", out)
		}
	}
	wantAll(t, text, "user="+markup+`\x1b[2J\u009b\u202e\a`, ".log:2: "+markup, "query:token=#")
	wantAll(t, page, "user=&lt;script&gt;", "&lt;b&gt;users", "&lt;i&gt;.log:2", `class="refused" style="height: 100.00%"`)
	for _, active := range []string{"<script", "<b>users", "<i>.log", "src=", "href=", "url(", "ZgotmplZ"} {
		if strings.Contains(page, active) {
			t.Errorf("the page has %q", active)
		}
	}
	var report struct {
		Rules []struct {
			MostRefused []struct{ Client string } `json:"most_refused"`
		}
	}
	if err := json.Unmarshal([]byte(data), &report); err != nil || report.Rules[0].MostRefused[0].Client != "user="+markup+escapes {
		t.Errorf("the JSON gives %+v, %v", report, err)
	}
}

func TestReportNamesClients(t *testing.T) {
	policy := write(t, "limits.yaml", "deny: [198.51.100.0/24]\nrules: [{name: a, limit: 0/1m}]")
	var log strings.Builder
	for _, ip := range strings.Fields("198.51.100.1 198.51.100.2 198.51.100.2 192.0.2.1 192.0.2.2 192.0.2.3") {
		log.WriteString(`web-1 | [GIN] 2026/03/02 - 09:00:00 | 200 | 1ms | ` + ip + ` | GET "/"` + "\n")
	}
	path := filepath.Join(t.TempDir(), "report.html")
	wantAll(t, succeed(t, log.String(), "replay", "--top", "1", "--html", path, policy),
		"format    Gin in Compose, from web, times taken as UTC", "denied    2  ip=198.51.100.2\n            and 1 more; raise --top", "and 2 more; raise --top")
	wantAll(t, read(t, path), "Format: Gin in Compose", "<code>ip=198.51.100.2</code>", "and 1 more; raise --top", "and 2 more; raise --top")
}

func TestOnlyASuggestionCanBeNull(t *testing.T) {
	policy := write(t, "limits.yaml", "rules: [{name: a, limit: 5/1m, routes: [/absent]}, {name: b, limit: adaptive}]")
	text := succeed(t, `192.0.2.1 - - [02/Mar/2026:09:00:00 +0000] "GET / HTTP/1.1" 200`, "replay", "--json", policy)
	if got := strings.Join(regexp.MustCompile(`\w+": null`).FindAllString(text, -1), " "); got != `suggested": null limit_for_99": null limit_for_99_9": null` {
		t.Errorf("got %s", got)
	}
}

func TestSuggestionCanBePasted(t *testing.T) {
	const head = "rules:\n  - name: api\n    routes: [/api/*]\n    strategy: token-bucket\n"
	path := filepath.Join(t.TempDir(), "report.html")
	text := succeed(t, "", "replay", "--html", path, write(t, "limits.yaml", head+"    limit: 60/1m\n    burst: 10\n"), sampleLog)
	_, lines, _ := strings.Cut(text, "suggested for all but the outliers:\n")
	lines, _, _ = strings.Cut(lines, "\n\n")
	row := regexp.MustCompile(`(\d+/1m, burst \d+) +suggested +1 \S+ +(\d+) `).FindStringSubmatch(text)
	if row == nil {
		t.Fatalf("no suggestion refuses one client:\n%s", text)
	}
	wantAll(t, read(t, path), row[1], `class="pairs"`, "Limit needed")
	wantAll(t, succeed(t, "", "replay", write(t, "pasted.yaml", head+lines), sampleLog), "refused   "+row[2]+" (")
}
