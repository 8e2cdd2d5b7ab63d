package accesslog

import (
	"cmp"
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"
)

var (
	noon   = time.Date(2026, 3, 2, 12, 0, 0, 0, time.UTC)
	extras = []string{"header:User-Agent", "header:X-Forwarded-For", "header:Authorization"}
)

const stamp = "[02/Mar/2026:12:00:00 +0000]"

// describe gives the time since noon, the peer, the user, the request, the status and the extras.
func describe(e *Entry) string {
	var values []string
	for i, value := range e.Extras() {
		if values == nil {
			values = make([]string, len(extras))
		}
		values[i] = value
	}
	return fmt.Sprintf("%v %s %q %s %s %d %q", time.UnixMicro(e.Time).Sub(noon), cmp.Or(e.Forwarded, e.Peer.String()), e.User, e.Method, e.Target, e.Status, values)
}

var commonLines = []struct{ line, want string }{
	{`192.0.2.1 - - ` + stamp + ` "GET /a?b HTTP/1.1" 200 -`, `0s 192.0.2.1 "" GET /a?b 200 []`},
	{`192.0.2.1 - ann [02/Mar/2026:13:30:05 +0130] "POST / HTTP/2.0" 401 5 "-" "curl/8"`, `5s 192.0.2.1 "ann" POST / 401 ["curl/8" "" ""]`},
	{`10.0.0.1 - - ` + stamp + ` "GET / HTTP/1.1" 200 5 "-" "-" "192.0.2.1, 10.0.0.2"`, `0s 10.0.0.1 "" GET / 200 ["" "192.0.2.1, 10.0.0.2" ""]`},
	{`2001:db8::1 - "" ` + stamp + ` "OPTIONS * HTTP/1.0" 200 5 "-" "cut sho`, `0s 2001:db8::1 "" OPTIONS * 200 []`},
	{`example.com:443 192.0.2.1 - a [b] c ` + stamp + ` "GET /a b HTTP/1.1"`, `0s 192.0.2.1 "a [b] c" GET /a b 0 []`},
	{`web-1 | 10.0.0.1:80 192.0.2.1 - 192.0.2.9 ` + stamp + ` "GET /old" 200 5`, `0s 192.0.2.1 "192.0.2.9" GET /old 200 []`},
	{`192.0.2.1 - - ` + stamp + ` "GET /\"\x22\xZZ\\" 200 5 "" "a \"b\""`, `0s 192.0.2.1 "" GET /""\xZZ\ 200 ["a \"b\"" "" ""]`},
	{"[2001:db8::1]:80\t-\t-\t[2026-03-02T12:00:00.25Z]\t\"GET http://a/b HTTP/1.1\"\t200", `250ms 2001:db8::1 "" GET http://a/b 200 []`},
	{`unix: - - ` + stamp + ` "GET / HTTP/1.1" 200 5`, `0s invalid IP "" GET / 200 []`},
	{`192.0.2.1 - - ` + stamp + ` "-" 408 -`, string(badRequest)},
	{`192.0.2.1 - - ` + stamp + ` "\x16\x03 /\x01" 400 5`, string(badRequest)},
	{`192.0.2.1 - - ` + stamp + ` "GET /a`, string(cutShort)},
	{`host.example - - ` + stamp + ` "GET / HTTP/1.1" 200 5`, string(badPeer)},
	{`192.0.2.1 - - [30/Feb/2026:12:00:00 +0000] "GET / HTTP/1.1" 200 5`, string(badTime)},
	{`192.0.2.1 - - [02/Mar/2026:12:00:00] "GET / HTTP/1.1" 200 5`, `0s 192.0.2.1 "" GET / 200 []`},
	{`2026/03/02 12:00:00 [error] 7#7: no live upstreams`, string(otherOutput)},
	{`192.0.2.1, 10.0.0.2 - ann ` + stamp + ` "GET / HTTP/1.1" 200 5`, `0s 192.0.2.1, 10.0.0.2 "ann" GET / 200 []`},
	{`example.com unknown, 192.0.2.1 - - ` + stamp + ` "GET / HTTP/1.1" 200 5`, `0s unknown, 192.0.2.1 "" GET / 200 []`},
	{`192.0.2.1 ident ann ` + stamp + ` "GET / HTTP/1.1" 200 5`, `0s 192.0.2.1 "ann" GET / 200 []`},
	{`Mar  2 12:00:00 10.0.0.1 nginx: host.example - - ` + stamp + ` "GET / HTTP/1.1" 200 5`, string(badPeer)},
	{`192.0.2.1 - - ` + stamp + ` "-" 400 0 "-" "x ip=192.0.2.9 path=/ time=1772452800"`, string(badRequest)},
}

var jsonLines = []struct{ line, want string }{
	{`{"time_local":"02/Mar/2026:12:00:01 +0000","remote_addr":"192.0.2.1","remote_user":"-","request":"PUT /a HTTP/1.1","uri":"/rewritten","status":"204","http_authorization":"Bearer t"}`,
		`1s 192.0.2.1 "" PUT /a 204 ["" "" "Bearer t"]`},
	{`{"time_iso8601":"2026-03-02T12:00:00+00:00","msec":"1772452800.123","Remote_Addr":"192.0.2.1","request_method":"GET","uri":"/a","args":"b=1","status":200}`,
		`123ms 192.0.2.1 "" GET /a?b=1 200 []`},
	{`{"ts":1772452800.5241,"logger":"http.log.access.log0","request":{"remote_ip":"10.0.0.1","client_ip":"192.0.2.1","method":"GET","uri":"/\u00e9","headers":{"User-Agent":["a","b"],"Authorization":["REDACTED"]}},"user_id":"ann","status":200}`,
		`524.1ms 192.0.2.1 "ann" GET /é 200 ["a" "" ""]`},
	{`{"ts":1772452800002,"request.remote_addr":"192.0.2.1:4000","request.uri":"/"}`, `2ms 192.0.2.1 "" GET / 0 []`},
	{`{"ts":1772452801000000000,"ip":"192.0.2.1","method":"HEAD","path":"/"},`, `1s 192.0.2.1 "" HEAD / 0 []`},
	{`{"ts":1772452800,"logger":"http.log.error","request":{"remote_ip":"192.0.2.1","method":"GET","uri":"/"},"status":502}`, string(notAccess)},
	{`{"ts":1772452800,"ip":"192.0.2.1","request":""}`, string(badRequest)},
	{`{"time":0.003,"ip":"192.0.2.1","path":"/"}`, string(badTime)},
	{`{"ts":1772452800,"ip":"192.0.2.1"}`, string(noTarget)},
	{`{"ts":1772452800,"msg":"serving"}`, string(notAccess)},
	{`{"ts":1772452800,"peer":"192.0.2.1","path":"/"}`, string(noPeer)},
	{`[{"ts":1772452800}]`, string(notJSONLines)},
	{`{"ip":"192.0.2.1","path":"/"}`, string(noTime)},
	{`{"ts":17724`, string(badJSON)},
	{strings.Repeat(`{"a":`, 1000), string(badJSON)},
}

func entryOf(p *parser, line string) (e Entry, flaw Flaw) {
	if flaw = p.parse([]byte(line)); flaw == "" {
		packed(p.appendPacked(nil, p.config.Omit)).unpack(&e)
		e.Time = p.time
	}
	return e, flaw
}

func outcome(p *parser, line string) string {
	e, flaw := entryOf(p, line)
	if flaw != "" {
		return string(flaw)
	}
	return describe(&e)
}

func TestParse(t *testing.T) {
	p := newParser(Config{Extras: extras})
	for _, c := range append(commonLines, jsonLines...) {
		if got := outcome(p, c.line); got != c.want {
			t.Errorf("%s\n got %s\nwant %s", c.line, got, c.want)
		}
	}
}

func TestNamedFields(t *testing.T) {
	p := newParser(Config{
		Extras: []string{"plan"},
		Fields: map[string]string{"time": "Start", "ip": "client.address", "path": "where", "plan": "tier"},
		Zone:   time.FixedZone("", 3600),
	})
	got := outcome(p, `{"ts":1,"Start":"2026-03-02 13:00:02","client":{"address":"192.0.2.1"},"request":"PUT /a","where":"/b","tier":"pro"}`)
	if want := `2s 192.0.2.1 "" PUT /b 0 ["pro" "" ""]`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

// FuzzLine checks that a request is whole, and owes nothing to the line before it.
func FuzzLine(f *testing.F) {
	for _, c := range append(commonLines, jsonLines...) {
		f.Add(jsonLines[0].line, c.line)
	}
	for i, c := range samples {
		wrapped := wrappings[i%len(wrappings)].wrap(c.line)
		f.Add(wrapped, c.line)
		f.Add(c.line, wrapped)
	}
	f.Fuzz(func(t *testing.T, before, line string) {
		used, fresh := newParser(Config{Extras: extras, Now: noon}), newParser(Config{Extras: extras, Now: noon})
		used.parse([]byte(before))
		// These are meant to last.
		used.w3c, used.envelope.parts, used.envelope.keepsNewlines = w3c{}, [2][]byte{}, false
		got, flaw := entryOf(used, line)
		if want, wantFlaw := entryOf(fresh, line); flaw != wantFlaw || got != want {
			t.Fatalf("got %s, %q; alone it gives %s, %q", describe(&got), flaw, describe(&want), wantFlaw)
		}
		const day = 24 * 60 * 60 * 1e6
		if flaw == "" && (got.Time < earliest-day || got.Time >= latest+day || got.Method == "" || got.Target == "" || got.Status > 999) {
			t.Fatalf("%s is no request", describe(&got))
		}
	})
}

func FuzzIPv4(f *testing.F) {
	for _, seed := range []string{"192.0.2.1", "0.0.0.0", "1.2.3", "1.2.3.4.5", "256.1.1.1", "01.2.3.4", "1..2.3", ""} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		want, _ := netip.ParseAddr(text)
		if got, ok := parseIPv4([]byte(text)); ok != want.Is4() || ok && got != want {
			t.Fatalf("got %v, %t; netip gives %v", got, ok, want)
		}
	})
}
