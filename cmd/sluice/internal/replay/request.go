package replay

import (
	"log/slog"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/sluice/sluice/cmd/sluice/internal/accesslog"
	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/policy"
)

// A builder makes a gate's request of each entry, in the same memory.
type builder struct {
	extras    []string // the names of an entry's extras
	forwarded string   // the header that trusted proxies set
	router    *router  // nil if no rule needs one
	// lists finds the client in a forwarded list that a log has in place of a peer.
	lists *core.Limiter

	request core.Request
	http    http.Request
	url     url.URL
	values  []string // of the extras
	parts   map[string]string
	// proxied says that the request has the forwarded header.
	proxied bool
	agent   string
}

func newBuilder(doc *policy.Document, router *router) (_ *builder, err error) {
	b := &builder{extras: extrasOf(doc), forwarded: forwardingHeader(doc), router: router, parts: map[string]string{}}
	b.http.URL, b.http.Header, b.values = &b.url, http.Header{}, make([]string, len(b.extras))
	// The list is read as the header of a trusted peer with no address.
	b.lists, err = core.New(core.Config{
		TrustedProxies: append(slices.Clip(doc.Limiter.TrustedProxies), "unix"),
		ProxyHops:      doc.Limiter.ProxyHops,
		Logger:         slog.New(slog.DiscardHandler),
	})
	return b, err
}

// clientIn returns the client in a forwarded list.
func (b *builder) clientIn(list string) netip.Addr {
	clear(b.http.Header)
	b.http.Header.Set("X-Forwarded-For", list)
	return b.lists.Identify(core.Request{HTTP: &b.http}).IP
}

func (b *builder) build(e *accesslog.Entry) *core.Request {
	b.request = core.Request{HTTP: &b.http, IP: e.Peer, User: e.User}
	b.http.Method, b.http.Host, b.http.RemoteAddr, b.proxied, b.agent = e.Method, "", "", false, ""
	if e.Forwarded != "" {
		b.request.IP = b.clientIn(e.Forwarded)
	}
	b.setURL(e.Target)
	clear(b.http.Header)
	clear(b.parts)
	for i, value := range e.Extras() {
		switch header, ok := strings.CutPrefix(b.extras[i], headerPart); {
		case header == "Host":
			b.http.Host = value
		case ok:
			b.values[i] = value
			b.http.Header[header] = b.values[i : i+1]
			b.proxied = b.proxied || header == b.forwarded
			if b.extras[i] == agentExtra {
				b.agent = value
			}
		case b.extras[i] == planExtra:
			b.request.Plan = value
		default:
			b.parts[b.extras[i]], b.request.Parts = value, b.parts
		}
	}
	if b.proxied && e.Forwarded == "" && e.Peer.IsValid() { // the limiter finds the client, as it would have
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
