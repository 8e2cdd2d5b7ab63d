package accesslog

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"
)

const (
	bare      = `0s 192.0.2.1 "" POST /a?b 401 []`
	withAgent = `0s 192.0.2.1 "" POST /a?b 401 ["curl/8" "" ""]`
	proxied   = `0s 10.0.0.2 "" POST /a?b 401 ["curl/8" "192.0.2.1" ""]`
	ipv6      = `0s 2001:db8::1 "" POST /a?b 401 []`
)

// samples are lines as each program writes them.
var samples = []struct{ format, line, want string }{
	{"common/combined", `192.0.2.1 - - ` + stamp + ` "POST /a?b HTTP/1.1" 401 5 "-" "curl/8"`, withAgent},
	{"common/combined", `2001:db8:: - - ` + stamp + ` "POST /a?b HTTP/1.1" 401 5`, `0s 2001:db8:: "" POST /a?b 401 []`},
	{"Gin", `[GIN] 2026/03/02 - 12:00:00 | 401 |      13.8µs |       192.0.2.1 | POST     "/a?b"`, bare},
	{"Gin", "[GIN] 2026/03/02 - 12:01:00 |\x1b[90;43m 401 \x1b[0m|\x1b[97;42m 1m0s \x1b[0m| 2001:db8::1 |\x1b[97;46m POST \x1b[0m \"/a?b\"", ipv6},
	{"Gin", `[GIN] 2026/03/02 - 12:00:00 | 404 | 1ms | 192.0.2.1 | GET "/5%|\"?%41"`, `0s 192.0.2.1 "" GET /5%25|"?%41 404 []`},
	{"Chi", `2026/03/02 12:00:00 "POST http://example.com/a?b HTTP/1.1" from [2001:db8::1]:4000 - 401 0B in 4.7µs`, ipv6},
	{"Chi", `2026/03/02 12:00:01.000000 log.go:7: [x/y-000001] "POST https://example.com/a?b HTTP/2.0" from 192.0.2.1 - 401 12B in 1s`, bare},
	{"Chi", `2026/03/02 12:00:01 [2026-03-02T12:00:00Z] "GET / HTTP/1.1" from 192.0.2.9 - 200 0B in 1s] ` +
		`"POST http://ahttp://a/a?b HTTP/1.1" from 192.0.2.1:1 - 401 0B in 1s`, bare},
	{"key=value", `2026/03/02 12:00:00 INFO REQUEST method=POST uri=/a?b status=401 bytes_in="" user_agent=curl/8 remote_ip=192.0.2.1`, withAgent},
	{"key=value", `time=2026-03-02T13:00:00.000+01:00 level=INFO msg="x \" ip=192.0.2.9 [a] " method=POST path=/a query=b status=401 ip=192.0.2.1`, bare},
	{"ECS key=value", `time=2026-03-02T12:00:00Z msg=a url.full=http://x/a?b url.path=/a http.request.method=POST client.ip=192.0.2.1:1 http.response.status_code=401`,
		`0s 192.0.2.1 "" POST http://x/a?b 401 []`},
	{"JSON", `{"time":"2026-03-02T12:00:00Z","id":"","remote_ip":"192.0.2.1","method":"POST","uri":"/a?b","user_agent":"curl/8","status":401,"error":""}`, withAgent},
	{"JSON", `{"time":"2026-03-02T12:00:00Z","id":"","remote_ip":"192.0.2.1","host":"a","method":"GET","uri":"/"","user_agent":"\","status":404,"error":""}`,
		`0s 192.0.2.1 "" GET /" 404 ["\\" "" ""]`},
	{"JSON", `{"time":"2026-03-02T12:00:00Z","msg":"a","request":{"method":"POST","path":"/a","query":"b","ip":"192.0.2.1"},"response":{"status":401}}`, bare},
	{"JSON", `{"timestamp":"2026-03-02T12:00:00Z","httpRequest":{"requestMethod":"POST","requestUrl":"/a?b","remoteIp":"[2001:db8::1]:1","status":401}}`, ipv6},
	{"ECS JSON", `{"@timestamp":"2026-03-02T12:00:00Z","url":{"path":"/a","query":"b"},"http":{"request.method":"POST","response":{"status_code":401}},` +
		`"client.ip":"192.0.2.1:1","user_agent":{"original":"curl/8"}}`, withAgent},
	{"OpenTelemetry JSON", `{"timestamp":"2026-03-02T12:00:00Z","body":"a","attributes":{"url.path":"/a?b","http.request.method":"POST","client.address":"10.0.0.2",` +
		`"server.address":"10.0.0.9","user_agent.original":"curl/8","http.request.header":{"X-Forwarded-For":"192.0.2.1"},"http.response.status_code":401}}`, proxied},
	{"Traefik", `192.0.2.1 - - ` + stamp + ` "POST /a?b HTTP/1.1" 401 5 "-" "curl/8" 17 "web@docker" "http://10.0.0.2:80" 3ms`, withAgent},
	{"Traefik JSON", `{"ClientAddr":"10.0.0.2:1","ClientHost":"192.0.2.1","ClientUsername":"-","DownstreamStatus":401,"OriginStatus":0,"RequestMethod":"POST",` +
		`"RequestPath":"/a?b","StartUTC":"2026-03-02T12:00:00Z","request_User-Agent":"curl/8","request_Authorization":"REDACTED","msg":"","time":"2026-03-02T12:00:09Z"}`, withAgent},
	{"Envoy", `[2026-03-02T12:00:00.000Z] "POST /a?b HTTP/1.1" 401 - 30 12 4 - "192.0.2.1" "curl/8" "id" "example.com" "10.0.1.5:80"`, withAgent},
	{"Envoy", `[2026-03-02T12:00:00.000Z] "POST /a?b HTTP/2" 401 - via_upstream - "-" 30 12 4 3 "192.0.2.1" "curl/8" "id" "example.com" "10.0.1.5:80" ` +
		`inbound|80|| 127.0.0.6:1 10.0.1.5:80 10.0.0.2:4000 - default`, proxied},
	{"Envoy JSON", `{"start_time":"2026-03-02T12:00:00.000Z","method":"POST","path":"/a?b","response_code":401,"x_forwarded_for":"192.0.2.1",` +
		`"user_agent":"curl/8","downstream_local_address":"10.0.1.5:80","downstream_remote_address":"10.0.0.2:4000","route_name":null}`, proxied},
	{"HAProxy", `192.0.2.1:4000 [02/Mar/2026:12:00:00.000] web~ app/s1 0/0/0/4/+4 401 82 - - ---- 1/1/0/0/0 0/0 {a|b c} "POST /a?b HTTP/1.1"`, bare},
	{"HAProxy", `2001:db8::1:4000 [02/Mar/2026:12:00:00.000] web web/<NOSRV> 0/-1/-1/-1/0 401 82 - - PR-- 1/1/0/0/0 0/0 "POST /a?b HTTP/1.1" 0/0/0/0/0 a/TLSv1.3/b`, ipv6},
	{"AWS ALB", `h2 2026-03-02T12:00:00.000000Z app/a/1 2001:db8::1:4000 - -1 -1 -1 401 - 1 2 "POST https://example.com:443/a?b HTTP/2.0" "-" - - - "Root=1"`, ipv6},
	{"AWS ALB", `http 2026-03-02T12:00:00.000000Z app/a/1 192.0.2.1:4000 10.0.1.5:80 0.0 0.1 0.0 401 200 1 2 "POST http://a:80/a?b HTTP/1.1" "curl/8" - -`, withAgent},
	{"AWS ALB", `http 2026-03-02T12:00:50.5Z app/a/1 192.0.2.1:4000 10.0.1.5:80 0.0 50.5 0.0 401 401 1 2 "POST http://a:80/a?b HTTP/1.1" "curl/8" - - arn ` +
		`"Root=1 2026-03-02T09:00:00Z" "a" "-" 0 2026-03-02T12:00:00.000000Z "forward"`, withAgent},
	{"Caddy JSON", `{"ts":1772452850.5,"logger":"http.log.access","request":{"client_ip":"192.0.2.1","method":"POST","uri":"/a?b"},"duration":50.5,"status":401}`, bare},
	{"JSON", `{"msec":"1772452850.500","remote_addr":"192.0.2.1","request":"POST /a?b HTTP/1.1","request_time":"50.500","status":401}`, bare},
	{"JSON", `{"time":"2026-03-02T12:00:50Z","remote_ip":"192.0.2.1","method":"POST","uri":"/a?b","latency":50900000000,"status":401}`, bare},
	{"JSON", `{"time":"2026-03-02T12:00:00Z","ip":"192.0.2.1","method":"POST","path":"/a?b","duration":50,"status":401}`, bare},
	{"key=value", `time=2026-03-02T15:00:00Z latency=3h method=POST uri=/a?b status=401 remote_ip=192.0.2.1`, `2h56m0s 192.0.2.1 "" POST /a?b 401 []`},
	{"HAProxy", `192.0.2.1:4000 [02/Mar/2026:12:00:00.000] web~ app/s1 0/0/0/4/+4 401 82 - - ---- 1/1/0/0/0 0/0 "POST /a?b`, bare},
	{"W3C", "#Version: 1.0\n#Fields: date time s-ip cs-method cs-uri-stem cs-uri-query c-ip cs(User-Agent) sc-status X-Forwarded-For\n" +
		"2026-03-02 12:00:00 10.0.1.5 POST /a b 10.0.0.2 curl/8 401 192.0.2.9,+192.0.2.1", `0s 10.0.0.2 "" POST /a?b 401 ["curl/8" "192.0.2.9, 192.0.2.1" ""]`},
	{"W3C", "#Fields: date time x-edge-location c-ip cs-method cs-uri-stem sc-status cs(User-Agent) cs-uri-query x-forwarded-for\n" +
		"2026-03-02\t12:00:00\tFRA2\t192.0.2.1\tPOST\t/a\t401\tcurl/8\tb\t-", withAgent},
}

func quote(s string) string {
	data, _ := json.Marshal(s)
	return string(data)
}

func docker(text string) string {
	return `{"log":` + quote(text) + `,"stream":"stdout","time":"2026-03-02T12:00:00.5Z"}`
}

func prefix(s string) func(string) string { return func(line string) string { return s + line } }

var wrappings = []struct {
	names string
	wrap  func(line string) string
}{
	{"", prefix("")},
	{"", prefix("2026-03-02T12:00:00.123456789Z ")},
	{"Docker JSON", func(line string) string { return docker(line + "\r\n") }},
	{"Docker JSON", docker},
	{"CRI", prefix("2026-03-02T12:00:00.1Z stderr F ")},
	{"Compose", prefix("\x1b[36mweb-1  | \x1b[0m2026-03-02T12:00:00.1Z ")},
	{"kubectl", prefix("[pod/web-5d4f/app] ")},
	{"syslog", prefix("Mar  2 12:00:00 10.0.0.7 app[7]: ")},
	{"syslog", prefix("<134>Mar 02 12:00:00.123456 app: ")},
	{"syslog", prefix("2026-03-02T13:00:00+0100 2001:db8::7 app[7]: ")},
	{"syslog", prefix("<134>1 2026-03-02T12:00:00Z 10.0.0.7 app 7 - - \ufeff")},
	{"syslog", prefix(`<134>1 2026-03-02T12:00:00Z 10.0.0.7 app - - [a b="\"] "][origin ip="10.0.0.7"] `)},
	{"syslog", func(line string) string { // as rsyslog saves what a terminal would get
		return "Mar  2 12:00:00 h app[7]: #033[32m" + strings.ReplaceAll(line, "\x1b", "#033") + "#033[0m#015"
	}},
	{"journald JSON", func(line string) string {
		return `{"__REALTIME_TIMESTAMP":"1772452800500000","_HOSTNAME":"10.0.0.7","MESSAGE":` + quote(line) + `}`
	}},
	{"journald JSON", func(line string) string {
		return `{"MESSAGE":` + strings.ReplaceAll(fmt.Sprintf("%d", []byte(line)), " ", ",") + `,"__REALTIME_TIMESTAMP":"1772452800500000"}`
	}},
	{"Compose in Docker JSON in syslog", func(line string) string { return "Mar  2 12:00:00 h d: " + docker("web_1 | "+line+"\n") }},
}

func readAll(t *testing.T, config Config, lines ...string) (got string, _ []Format, skips Skips) {
	t.Helper()
	config.Extras, config.Now = extras, noon.AddDate(0, 11, 0)
	l, err := NewLog("", strings.NewReader(strings.Join(lines, "\n")), config, &skips)
	if err != nil {
		t.Fatal(err)
	}
	var all []string
	if _, err := Merge([]*Log{l}, Reordering{}, func(e *Entry) { all = append(all, describe(e)) }); err != nil {
		t.Fatal(err)
	}
	return strings.Join(all, "\n"), Formats(l), skips
}

func TestEveryFormatInEveryWrapper(t *testing.T) {
	noise := []string{
		`[GIN-debug] POST   /a  --> main.login (3 handlers)`, `Error #01: no such user`, `  / __/___/ /  ___`, "\t/src/main.go:12 +0x1d",
		`2026/03/02 12:00:00 INFO listening addr=10.0.0.9:80`, `{"level":"info","msg":"starting","ip":"10.0.0.9"}`,
	}
	for _, c := range samples {
		for _, w := range wrappings {
			var lines []string
			for line := range strings.SplitSeq(strings.Repeat(strings.Join(noise, "\n")+"\n", 20)+c.line+"\n"+noise[1], "\n") {
				lines = append(lines, w.wrap(line))
			}
			got, formats, skips := readAll(t, Config{}, lines...)
			if got != c.want || formats[0].Name != c.format || strings.Join(formats[0].Wrappers, " in ") != w.names || formats[0].Unsure > 0 || skips.Lines() != 121 {
				t.Errorf("%s\n got %s, as %v, and %d skipped\nwant %s", lines[len(lines)-2], got, formats, skips.Lines(), c.want)
			}
		}
	}
}

func TestSequences(t *testing.T) {
	const (
		gin  = `[GIN] 2026/03/02 - 13:00:00 | 401 | 1ms | 192.0.2.1 | POST "/a?b"`
		slog = `msg=a ip=192.0.2.1 method=POST path=/a?b`
		cri  = "2026-03-02T12:00:00Z "
	)
	long := strings.Repeat("x", dockerPart)
	for _, c := range []struct {
		name  string
		zone  *time.Location
		lines []string
		want  string
		flaws []Flaw
	}{
		{name: "a zone is given", zone: time.FixedZone("", 3600), lines: []string{gin}, want: bare},
		{name: "a wrapper shows the zone", zone: time.FixedZone("", 7200), lines: []string{docker(gin)}, want: bare},
		{name: "only a wrapper has a time", lines: []string{cri + slog + " status=401"}, want: bare},
		{name: "it has no year", lines: []string{"Mar  2 12:00:00 h app: " + slog + " status=401"}, want: bare},
		{name: "nothing has a time", lines: []string{slog}, flaws: []Flaw{noTime}},
		{name: "remarks on a request", lines: []string{cri + slog, cri + slog + " status=401", cri + slog}, want: bare, flaws: []Flaw{notAccess}},
		{name: "parts in CRI", lines: []string{cri + "stdout P " + gin[:6], cri + "stderr F oops", cri + "stdout F " + gin[6:]}, want: bare, flaws: []Flaw{otherOutput}},
		{name: "parts in Docker", lines: []string{docker(`time=1772452800 a=` + long), docker(long), docker("x " + slog + " status=401\n")}, want: bare},
		{name: "journalctl has left the message out", lines: []string{`{"__REALTIME_TIMESTAMP":"1772452800000000","MESSAGE":null}`}, flaws: []Flaw{noMessage}},
		{name: "the last part is missing", lines: []string{cri + "stdout P " + gin}, flaws: []Flaw{cutShort}},
		{name: "too many parts", lines: []string{strings.Repeat(cri+"stdout P "+long+"\n", 100) + cri + "stdout F x", cri + "stdout F " + gin}, want: bare, flaws: []Flaw{tooLong}},
		{name: "columns change", lines: []string{
			"#Fields: date time c-ip cs-method cs-uri sc-status", "2026-03-02 12:00:00 192.0.2.1 POST /a?b 401", "2026-03-02 12:00:00 192.0.2.1",
			"#Date: 2026-03-02 11:00:00", "#Fields: time s-ip sc-status cs-uri cs-method c-ip", `12:00:00 10.0.1.5 401 "/a?b" POST 192.0.2.1`,
		}, want: bare + "\n" + bare, flaws: []Flaw{badColumns}},
		{name: "no column has the client", lines: []string{"#Fields: date time s-ip cs-uri", "2026-03-02 12:00:00 10.0.1.5 /"}, flaws: []Flaw{noPeer}},
		{name: "Envoy has no client", lines: []string{`[2026-03-02T12:00:00.000Z] "GET / HTTP/1.1" 200 - 0 1 2 3 "-" "a" "b" "c" "10.0.1.5:80"`}, flaws: []Flaw{noForwarded}},
		{name: "a proxy got no request", lines: []string{
			`192.0.2.1:1 [02/Mar/2026:12:00:00.000] a a/<NOSRV> -1/-1/-1/-1/0 400 0 - - CR-- 1/1/0/0/0 0/0 "<BADREQ>"`,
			`http 2026-03-02T12:00:00.0Z app/a/1 192.0.2.1:1 - -1 -1 -1 400 - 0 2 "- http://a:80- -" "-"`,
			`[2026-03-02T12:00:00.000Z] "- - -" 0 - 0 1 2 - "-" "-" "-" "-" "10.0.1.5:80"`,
		}, flaws: []Flaw{badRequest}},
	} {
		got, _, skips := readAll(t, Config{Zone: c.zone}, c.lines...)
		var flaws []Flaw
		for _, skip := range skips {
			flaws = append(flaws, skip.Reason)
		}
		if got != c.want || fmt.Sprint(flaws) != fmt.Sprint(c.flaws) {
			t.Errorf("%s: got %q and %q", c.name, got, flaws)
		}
	}
}

func TestYearOfATimeWithNone(t *testing.T) {
	now := time.Date(2027, 1, 1, 6, 0, 0, 0, time.UTC)
	for stamp, want := range map[string]string{"Dec 31 23:59:59": "2026", "Jan  1 19:00:00": "2027", "Jan 20 00:00:00": "2026", "Feb 29 00:00:00": "2024"} {
		if got := withYear([]byte(stamp), now); string(got) != want+" "+stamp {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
