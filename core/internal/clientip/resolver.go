package clientip

import (
	"net/http"
	"net/netip"
	"sync/atomic"

	"github.com/sluice/sluice/core/internal/diag"
)

// checkedRequests is how many requests are checked for a forwarding header when no proxy is trusted.
// Later requests are checked only if their refusal is logged.
const checkedRequests = 1000

// A Resolver finds clients, and warns once of each sign of a proxy that its
// finder has not been told of. It is safe for concurrent use.
type Resolver struct {
	Finder *Finder
	Log    diag.Log

	checked atomic.Int32
	// named notes whether any header names a client, and first whether any starts with its client.
	named, first diag.Absence

	untrusted, overlooked, unnamed, preceded, short diag.Once
}

// Client returns the address of r's client, which is not valid if there is none.
func (res *Resolver) Client(r *http.Request) netip.Addr {
	if res.Finder.trustsNobody() {
		if res.checked.Load() >= checkedRequests {
			return Parse(r.RemoteAddr)
		}
		res.checked.Add(1)
	}
	client, finding := res.Finder.Find(r)
	// A health check has no header, and any client may prepend to a header. So Unnamed and Preceded
	// are configuration errors only if every request shows them.
	switch finding {
	case Ignored:
		res.warnOfPeer(r)
	case Unnamed:
		if res.named.Note(false) {
			res.warnOfSilence(r)
		}
	case Forwarded, Preceded:
		res.named.Note(true)
		if res.first.Note(finding == Forwarded) {
			res.warnOfChain(r, client)
		}
	case Short:
		res.named.Note(true)
		res.warn(&res.short, r, "sluice: a request has passed fewer proxies than Config.ProxyHops, and its client could choose its address; "+
			"lower that, or let no request go round a proxy", "header", res.Finder.header)
	case Direct:
	}
	return client
}

// Refused takes a closer look at a request that was counted as client's and refused. The look costs
// too much for every request, but after a refusal a wrong client has begun to matter.
func (res *Resolver) Refused(r *http.Request, client netip.Addr) {
	switch found, finding := res.Finder.Find(r); {
	case found != client:
	case finding == Ignored:
		res.warnOfPeer(r)
	case finding == Unnamed:
		res.warnOfSilence(r)
	case finding == Preceded && !res.first.Found():
		res.warnOfChain(r, client)
	}
	res.warnOfOtherHeader(r)
}

func (res *Resolver) warn(once *diag.Once, r *http.Request, message string, args ...any) {
	if once.First() {
		res.Log.Logger().WarnContext(r.Context(), message, args...)
	}
}

// warnOfOtherHeader reports whether r has a forwarding header that is not the finder's.
func (res *Resolver) warnOfOtherHeader(r *http.Request) bool {
	name := res.Finder.overlooked(r)
	if name != "" {
		res.warn(&res.overlooked, r,
			"sluice: ignoring a forwarding header; if your proxy sets it, set Config.ClientIPHeader and Config.TrustedProxies", "header", name)
	}
	return name != ""
}

func (res *Resolver) warnOfSilence(r *http.Request) {
	if !res.warnOfOtherHeader(r) {
		res.warn(&res.unnamed, r, "sluice: a trusted proxy names no client, so its clients share one counter; have it set the header, "+
			"as nginx does with proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for", "header", res.Finder.header, "peer", peerOf(r))
	}
}

func (res *Resolver) warnOfChain(r *http.Request, client netip.Addr) {
	res.warn(&res.preceded, r, "sluice: every forwarding header names others before the client; if that address is your CDN's or proxy's, "+
		"add it to Config.TrustedProxies or count it in Config.ProxyHops", "header", res.Finder.header, "client", client.String())
}

func peerOf(r *http.Request) string {
	if peer := Parse(r.RemoteAddr); peer.IsValid() {
		return peer.String()
	}
	return "unix"
}

func (res *Resolver) warnOfPeer(r *http.Request) {
	if !res.untrusted.First() {
		return
	}
	message := "sluice: ignoring a forwarding header; if the peer is your proxy, add it to Config.TrustedProxies"
	if _, err := netip.ParseAddr(r.RemoteAddr); err == nil { // net/http always gives a port.
		message = "sluice: the peer's address has been rewritten; if Chi's RealIP or the like lets clients choose it, remove that and set Config.TrustedProxies"
	}
	res.Log.Logger().WarnContext(r.Context(), message, "header", res.Finder.header, "peer", peerOf(r))
}
