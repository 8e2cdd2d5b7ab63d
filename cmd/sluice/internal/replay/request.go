package replay

import (
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"github.com/sluice/sluice/cmd/sluice/internal/accesslog"
	"github.com/sluice/sluice/core"
)

// A builder makes a gate's request of each entry, in the same memory.
type builder struct {
	extras    []string // the names of an entry's extras
	forwarded string   // the header that trusted proxies set
	router    *router  // nil if no rule needs one

	request core.Request
	http    http.Request
	url     url.URL
	parts   map[string]string
	// proxied says that the request has the forwarded header.
	proxied bool
}

func newBuilder(extras []string, forwarded string, router *router) *builder {
	b := &builder{extras: extras, forwarded: forwarded, router: router, parts: map[string]string{}}
	b.http.URL, b.http.Header = &b.url, http.Header{}
	return b
}

func (b *builder) build(e *accesslog.Entry) *core.Request {
	b.request = core.Request{HTTP: &b.http, IP: e.Peer, User: e.User}
	b.http.Method, b.http.Host, b.http.RemoteAddr, b.proxied = e.Method, "", "", false
	b.setURL(e.Target)
	clear(b.http.Header)
	clear(b.parts)
	for i, value := range e.Extras {
		if value == "" {
			continue
		}
		switch header, ok := strings.CutPrefix(b.extras[i], headerPart); {
		case header == "Host":
			b.http.Host = value
		case ok:
			b.http.Header[header] = e.Extras[i : i+1]
			b.proxied = b.proxied || header == b.forwarded
		case b.extras[i] == planExtra:
			b.request.Plan = value
		default:
			b.parts[b.extras[i]], b.request.Parts = value, b.parts
		}
	}
	if b.proxied && e.Peer.IsValid() { // the limiter finds the client, as it would have
		b.request.IP, b.http.RemoteAddr = netip.Addr{}, e.Peer.String()
	}
	if b.router != nil {
		b.router.match(&b.http)
		b.request.Source = b.router
	}
	return &b.request
}

// setURL reads target as net/http does. One that net/http would reject is taken as it is.
func (b *builder) setURL(target string) {
	path, query, _ := strings.Cut(target, "?")
	b.url = url.URL{Path: path, RawQuery: query}
	if !strings.HasPrefix(path, "/") || strings.IndexByte(path, '%') >= 0 {
		if u, err := url.ParseRequestURI(path); err == nil {
			b.url.Path, b.url.RawPath = u.Path, u.RawPath
		}
	}
}
