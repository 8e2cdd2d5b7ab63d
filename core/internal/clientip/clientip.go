// Package clientip finds the address of the client that sent a request.
package clientip

import (
	"fmt"
	"net/http"
	"net/netip"
	"strings"

	"github.com/gaissmai/bart"
)

const (
	forwardedFor = "X-Forwarded-For"
	forwarded    = "Forwarded"
	cloudFront   = "Cloudfront-Viewer-Address"
)

// private is what "private" stands for: loopback, private and link-local addresses.
var private = []string{
	"127.0.0.0/8", "10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "169.254.0.0/16",
	"::1", "fc00::/7", "fe80::/10",
}

// A Finder knows which proxies to believe.
type Finder struct {
	header  string
	proxies *bart.Lite // This is nil if no proxy is listed.
	unix    bool
	hops    int // A request passes this many proxies. If it is 0, their addresses decide.
}

// New returns a finder that reads header, or X-Forwarded-For if header is empty, from the given
// proxies. If hops is set, that many proxies are believed. Only the nearest of them must then be
// listed, and only if proxies is not empty.
func New(proxies []string, header string, hops int) (*Finder, error) {
	f := &Finder{header: forwardedFor, hops: hops}
	if header != "" {
		f.header = http.CanonicalHeaderKey(header)
	}
	for _, proxy := range proxies {
		ranges := []string{proxy}
		switch strings.ToLower(strings.TrimSpace(proxy)) {
		case "unix":
			f.unix = true
			continue
		case "private":
			ranges = private
		}
		for _, text := range ranges {
			prefix, ok := ParsePrefix(text)
			if !ok {
				return nil, fmt.Errorf(`%q is not a CIDR, an address, "private" or "unix"`, proxy)
			}
			if f.proxies == nil {
				f.proxies = new(bart.Lite)
			}
			f.proxies.Insert(prefix)
		}
	}
	return f, nil
}

// A Finding says how a client was found.
type Finding uint8

// These are the findings.
const (
	Direct    Finding = iota // The peer is not a proxy, and has sent no header.
	Ignored                  // The peer is not a proxy, and has sent the header.
	Unnamed                  // The peer is a proxy, and the header names nobody.
	Forwarded                // The header names the client first.
	Preceded                 // The header names others before the client.
	Short                    // The header has fewer entries than there are hops.
)

// Find returns the client's address, which is not valid if there is none.
//
// The header is read from the right, because each proxy appends to what it was sent. Where the header
// cannot be read, the last proxy counts as the client. The request then gets a shared counter, and
// never a counter of the sender's choosing.
func (f *Finder) Find(r *http.Request) (client netip.Addr, _ Finding) {
	client = Parse(r.RemoteAddr)
	lines := r.Header[f.header]
	switch trusted := f.trusts(client) || f.hops > 0 && f.listsNobody(); {
	case !trusted && len(lines) == 0:
		return client, Direct
	case !trusted:
		return client, Ignored
	}
	isChain, passed := f.header == forwardedFor || f.header == forwarded, 0
	for i := len(lines) - 1; i >= 0; i-- {
		for rest := lines[i]; rest != ""; {
			var hop string
			if rest, hop = cutLast(rest, ',', f.header == forwarded); hop == "" {
				continue
			}
			addr := f.parseHop(hop)
			if !addr.IsValid() {
				return client, Unnamed
			}
			client, passed = addr, passed+1
			switch {
			case !isChain:
				return client, Forwarded
			case passed < f.hops, f.hops == 0 && f.trusts(addr):
			case rest != "" || i > 0:
				return client, Preceded
			default:
				return client, Forwarded
			}
		}
	}
	switch {
	case passed == 0:
		return client, Unnamed
	case passed < f.hops:
		return client, Short
	}
	return client, Forwarded
}

// parseHop reads one entry of the header.
func (f *Finder) parseHop(hop string) netip.Addr {
	switch f.header {
	case forwarded:
		return Parse(forwardedNode(hop))
	case cloudFront: // The value always has a port, which in a short IPv6 address would pass for a group.
		if addr := Parse(withoutPort(hop)); addr.IsValid() {
			return addr
		}
	}
	return Parse(hop)
}

// overlooked returns the name of a well-known forwarding header that r has in place of the header that
// f reads, or "".
func (f *Finder) overlooked(r *http.Request) string {
	if len(r.Header[f.header]) == 0 {
		for _, name := range []string{forwardedFor, forwarded, "X-Real-Ip"} {
			if len(r.Header[name]) > 0 {
				return name
			}
		}
	}
	return ""
}

// trustsNobody reports whether the client is always the peer.
func (f *Finder) trustsNobody() bool { return f.listsNobody() && f.hops == 0 }

func (f *Finder) listsNobody() bool { return f.proxies == nil && !f.unix }

// trusts reports whether addr is a trusted proxy. A peer with no address counts as a Unix socket.
func (f *Finder) trusts(addr netip.Addr) bool {
	if !addr.IsValid() {
		return f.unix
	}
	return f.proxies != nil && f.proxies.Contains(addr)
}

// cutLast cuts s at its last sep. If quotes is set, that sep must lie outside any quoted string.
// Because s is read backwards, nothing that a client put first can change how a proxy's part is read.
func cutLast(s string, sep byte, quotes bool) (rest, last string) {
	quoted := false
	for i := len(s) - 1; i >= 0; i-- {
		switch {
		case s[i] == sep && !quoted:
			return s[:i], trimBlanks(s[i+1:])
		case s[i] == '"' && quotes:
			// A quote inside a string is escaped, and the opening quote follows "=".
			quoted = !quoted || i > 0 && s[i-1] == '\\'
		}
	}
	return "", trimBlanks(s)
}

// trimBlanks removes the spaces and tabs around s. It takes a fraction of the time of [strings.Trim].
func trimBlanks(s string) string {
	for s != "" && (s[0] == ' ' || s[0] == '\t') {
		s = s[1:]
	}
	for s != "" && (s[len(s)-1] == ' ' || s[len(s)-1] == '\t') {
		s = s[:len(s)-1]
	}
	return s
}

// forwardedNode returns the one "for" value of an RFC 7239 element, or "".
func forwardedNode(element string) (node string) {
	found := false
	for element != "" {
		var pair string
		element, pair = cutLast(element, ';', true)
		if name, value, _ := strings.Cut(pair, "="); strings.EqualFold(name, "for") {
			if found {
				return ""
			}
			node, found = strings.Trim(value, `"`), true
		}
	}
	return node
}
