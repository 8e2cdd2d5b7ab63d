package accesslog

import (
	"bytes"
	"net/http"
	"net/netip"
	"strings"
)

// A request is what a line says, in the line's own memory.
type request struct {
	time int64
	peer netip.Addr
	// list is the client's field, if that is a list of addresses. peer is its last.
	list                 []byte
	method, target, user []byte
	status               int
	noMethod             bool
	extras               [][]byte
	// remark says that the line has a message and no status, so it may only be about a request.
	remark bool
}

// setClient reads an address, or a forwarded list of them.
func (r *request) setClient(text []byte) Flaw {
	peer, ok := parsePeer(text)
	if !ok && bytes.IndexByte(text, ',') >= 0 {
		peer, _ = parsePeer(trimBlanks(text[bytes.LastIndexByte(text, ',')+1:]))
		r.list, ok = text, peer.IsValid()
	}
	if !ok {
		return badPeer
	}
	r.peer = peer
	return ""
}

// setClientWithPort reads an address that always has a port, and may lack brackets.
func (r *request) setClientWithPort(text []byte) Flaw {
	if hasPrefix(text, "unix:") {
		return ""
	}
	return r.setClient(text[:max(bytes.LastIndexByte(text, ':'), 0)])
}

// parsePeer reads an address, with or without a port. That of a Unix socket is not valid.
func parsePeer(text []byte) (netip.Addr, bool) {
	if addr, ok := parseIPv4(text); ok {
		return addr, true
	}
	host, port, found := bytes.Cut(text, []byte(":"))
	if !found {
		return netip.Addr{}, string(text) == "@"
	}
	if addr, ok := parseIPv4(host); ok && isNumber(port) {
		return addr, true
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

// setLine reads a request line, such as "GET /a?b HTTP/1.1".
func (r *request) setLine(line []byte) Flaw {
	method, target, _ := bytes.Cut(line, []byte(" "))
	if rest, last := cutLastField(target); len(rest) > 0 && len(last) >= 5 && bytes.EqualFold(last[:5], []byte("HTTP/")) {
		target = rest
	}
	return r.setTarget(method, bytes.Trim(target, " "))
}

// setQuotedLine reads the next text in quotes as the request line.
func (r *request) setQuotedLine(text []byte) (rest []byte, _ Flaw) {
	line, rest, closed := cutQuoted(text)
	if !closed {
		return nil, cutShort
	}
	return rest, r.setLine(unescape(line))
}

// setTarget takes the four forms of target that HTTP has.
func (r *request) setTarget(method, target []byte) Flaw {
	if !isMethod(method) || len(target) == 0 {
		return badRequest
	}
	if target[0] != '/' && string(target) != "*" && string(method) != http.MethodConnect && !bytes.Contains(target, []byte("://")) {
		return badRequest
	}
	r.method, r.target = method, target
	return ""
}

// cutHost leaves the path and query of a target that is a whole URL, and returns its host.
func (r *request) cutHost() []byte {
	_, rest, _ := bytes.Cut(r.target, []byte("://"))
	i := bytes.IndexByte(rest, '/')
	if i <= 0 || r.target[0] == '/' {
		return nil
	}
	r.target = rest[i:]
	return rest[:i]
}

func isMethod(text []byte) bool {
	for _, c := range text {
		if !isLetter(c) && c != '-' && c != '_' {
			return false
		}
	}
	return !absent(text)
}

// parseStatus returns 0 for anything but three digits.
func parseStatus(text []byte) int {
	if len(text) != 3 || !isDigit(text[0]) || !isDigit(text[1]) || !isDigit(text[2]) {
		return 0
	}
	return int(text[0]-'0')*100 + int(text[1]-'0')*10 + int(text[2]-'0')
}
