// Package accesslog reads the requests in web servers' access logs. Use
// [NewLog] for each log, and [Merge] to get their requests in order of time.
//
// Each line is read on its own, as JSON or in the common or combined format, so
// a log may change its format halfway.
package accesslog

import (
	"bytes"
	"net/http"
	"net/netip"
	"strings"
	"time"
)

// An Entry is one request.
type Entry struct {
	Time int64 // in Unix microseconds
	// Peer is not valid if the request came over a Unix socket.
	Peer           netip.Addr
	Method, Target string
	User           string
	Status         int  // 0 if the log does not say
	NoMethod       bool // the log does not say, and Method is GET
	// Extras has the values that [Config.Extras] names, or is nil if all are empty.
	Extras []string

	log, line int // where it was read
}

// Config says how to read logs.
type Config struct {
	// Extras names further values to read, such as "plan" or "header:User-Agent".
	Extras []string
	// Fields gives the JSON field for a name of [BasicFields] or Extras, in
	// place of the usual ones. A dot leads into an object.
	Fields map[string]string
	// Zone is that of times that state none. If it is nil, their lines are skipped.
	Zone *time.Location
}

// A Flaw is why a line is skipped.
type Flaw string

const (
	unknownFormat Flaw = "not in the common, combined or JSON format"
	tooLong       Flaw = "longer than 1 MiB"
	cutShort      Flaw = "cut short inside the request"
	badJSON       Flaw = "not valid JSON"
	notJSONLines  Flaw = "JSON, but not one object to a line; convert it with jq -c"
	notAccess     Flaw = "a message of the server, not an access record"
	noTime        Flaw = "no time field; name it with --field time=NAME"
	noPeer        Flaw = "no address field; name it with --field ip=NAME"
	noTarget      Flaw = "no request field; name it with --field path=NAME or --field request=NAME"
	badTime       Flaw = "the time is not like 17/May/2015:10:05:03 +0000, RFC 3339 or a Unix time"
	noZone        Flaw = "the time has no zone; give one with --zone"
	badPeer       Flaw = "the client is not an IP address"
	badRequest    Flaw = "no HTTP request was received"
	// Late is the flaw of a request that is older than some that have been merged.
	Late Flaw = "too far out of order"
)

// A parser reads the lines of one log.
type parser struct {
	extras []string
	// recorded says of each extra whether a line has had a place for it.
	recorded []bool
	clock    clock
	json     *jsonFields
}

func newParser(config Config) *parser {
	return &parser{
		extras:   config.Extras,
		recorded: make([]bool, len(config.Extras)),
		clock:    clock{zone: config.Zone},
		json:     newJSONFields(config),
	}
}

// parse fills in e from a line that is not empty, or returns its flaw.
func (p *parser) parse(line []byte, e *Entry) Flaw {
	switch {
	case string(line) == "{" || string(line) == "[" || bytes.HasPrefix(line, []byte("[{")):
		return notJSONLines
	case line[0] == '{':
		return p.parseJSON(bytes.TrimSuffix(line, []byte(",")), e) // some log formats end in a comma
	}
	return p.parseCommon(line, e)
}

func (p *parser) setExtra(e *Entry, i int, value []byte) {
	if p.recorded[i] = true; absent(value) {
		return
	}
	if e.Extras == nil {
		e.Extras = make([]string, len(p.extras))
	}
	e.Extras[i] = string(value)
}

func absent(value []byte) bool { return len(value) == 0 || string(value) == "-" }

// parsePeer reads an address, with or without a port.
func parsePeer(text []byte) (netip.Addr, bool) {
	if addr, ok := parseIPv4(text); ok {
		return addr, true
	}
	if bytes.IndexByte(text, ':') < 0 {
		return netip.Addr{}, false
	}
	s := string(text)
	if addr, err := netip.ParseAddr(strings.Trim(s, "[]")); err == nil {
		return addr, true
	}
	addr, err := netip.ParseAddrPort(s)
	return addr.Addr(), err == nil || s == "unix:"
}

// parseIPv4 is netip.ParseAddr without a string to allocate for each line.
func parseIPv4(text []byte) (netip.Addr, bool) {
	var octets [4]byte
	i, n, digits := 0, 0, 0
	for _, c := range text {
		switch {
		case c == '.' && digits > 0 && i < 3:
			i, n, digits = i+1, 0, 0
		case isDigit(c) && (digits == 0 || n > 0) && n*10+int(c-'0') <= 255:
			n, digits = n*10+int(c-'0'), digits+1
			octets[i] = byte(n)
		default:
			return netip.Addr{}, false
		}
	}
	return netip.AddrFrom4(octets), i == 3 && digits > 0
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

// setRequest reads a request line, such as "GET /a?b HTTP/1.1".
func (e *Entry) setRequest(line []byte) Flaw {
	method, target, _ := bytes.Cut(line, []byte(" "))
	if i := bytes.LastIndexByte(target, ' '); i >= 0 && len(target)-i > 5 && bytes.EqualFold(target[i+1:i+6], []byte("HTTP/")) {
		target = target[:i]
	}
	return e.setTarget(method, bytes.Trim(target, " "))
}

// setTarget takes the four forms of target that HTTP has.
func (e *Entry) setTarget(method, target []byte) Flaw {
	if e.Method = parseMethod(method); e.Method == "" || len(target) == 0 {
		return badRequest
	}
	if target[0] != '/' && string(target) != "*" && e.Method != http.MethodConnect && !bytes.Contains(target, []byte("://")) {
		return badRequest
	}
	e.Target = string(target)
	return ""
}

func parseMethod(text []byte) string {
	switch string(text) { // the usual ones need no copy
	case http.MethodGet:
		return http.MethodGet
	case http.MethodPost:
		return http.MethodPost
	}
	if bytes.ContainsFunc(text, func(r rune) bool { return r != '-' && r != '_' && (r|0x20 < 'a' || r|0x20 > 'z') }) {
		return ""
	}
	return string(text)
}

// parseStatus returns 0 for anything but three digits.
func parseStatus(text []byte) int {
	if len(text) != 3 || !isDigit(text[0]) || !isDigit(text[1]) || !isDigit(text[2]) {
		return 0
	}
	return int(text[0]-'0')*100 + int(text[1]-'0')*10 + int(text[2]-'0')
}
