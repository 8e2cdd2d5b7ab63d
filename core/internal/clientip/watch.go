package clientip

import (
	"net/http"
	"net/netip"
	"sync/atomic"

	"github.com/sluice/sluice/core/internal/diag"
)

// With no trusted proxies, this many requests are checked for a forwarding
// header. After that, a request is checked only if its refusal is logged.
const patience = 1000

// A Watcher finds clients, and warns once of each sign of a proxy that its
// finder has not been told of. It is safe for concurrent use.
type Watcher struct {
	Finder *Finder
	Log    diag.Log

	checked      atomic.Int32
	named, first diag.Absence // of a client in the header, and of one that starts it

	untrusted, overlooked, unnamed, preceded, short diag.Once
}

// Client returns the address of r's client, which is not valid if there is none.
func (w *Watcher) Client(r *http.Request) netip.Addr {
	if w.Finder.trustsNobody() {
		if w.checked.Load() >= patience {
			return Parse(r.RemoteAddr)
		}
		w.checked.Add(1)
	}
	client, finding := w.Finder.Find(r)
	// A health check has no header, and any client may prepend to one. So these
	// two are mistakes only if every request shows them.
	switch finding {
	case Ignored:
		w.warnOfPeer(r)
	case Unnamed:
		if w.named.Note(false) {
			w.warnOfSilence(r)
		}
	case Forwarded, Preceded:
		w.named.Note(true)
		if w.first.Note(finding == Forwarded) {
			w.warnOfChain(r, client)
		}
	case Short:
		w.named.Note(true)
		w.warn(&w.short, r, "sluice: a request has passed fewer proxies than Config.ProxyHops, and its client could choose its address; "+
			"lower that, or let no request go round a proxy", "header", w.Finder.header)
	case Direct:
	}
	return client
}

// Refused takes a closer look at a request that was counted as client's and
// refused. That is too dear for every request, and here it has begun to matter.
func (w *Watcher) Refused(r *http.Request, client netip.Addr) {
	switch found, finding := w.Finder.Find(r); {
	case found != client:
	case finding == Ignored:
		w.warnOfPeer(r)
	case finding == Unnamed:
		w.warnOfSilence(r)
	case finding == Preceded && !w.first.Found():
		w.warnOfChain(r, client)
	}
	w.warnOfOtherHeader(r)
}

func (w *Watcher) warn(once *diag.Once, r *http.Request, message string, args ...any) {
	if once.First() {
		w.Log.Logger().WarnContext(r.Context(), message, args...)
	}
}

// warnOfOtherHeader reports whether r has a forwarding header that is not the finder's.
func (w *Watcher) warnOfOtherHeader(r *http.Request) bool {
	name := w.Finder.overlooked(r)
	if name != "" {
		w.warn(&w.overlooked, r,
			"sluice: ignoring a forwarding header; if your proxy sets it, set Config.ClientIPHeader and Config.TrustedProxies", "header", name)
	}
	return name != ""
}

func (w *Watcher) warnOfSilence(r *http.Request) {
	if !w.warnOfOtherHeader(r) {
		w.warn(&w.unnamed, r, "sluice: a trusted proxy names no client, so its clients share one counter; have it set the header, "+
			"as nginx does with proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for", "header", w.Finder.header, "peer", peerOf(r))
	}
}

func (w *Watcher) warnOfChain(r *http.Request, client netip.Addr) {
	w.warn(&w.preceded, r, "sluice: every forwarding header names others before the client; if that address is your CDN's or proxy's, "+
		"add it to Config.TrustedProxies or count it in Config.ProxyHops", "header", w.Finder.header, "client", client.String())
}

func peerOf(r *http.Request) string {
	if peer := Parse(r.RemoteAddr); peer.IsValid() {
		return peer.String()
	}
	return "unix"
}

func (w *Watcher) warnOfPeer(r *http.Request) {
	if !w.untrusted.First() {
		return
	}
	message := "sluice: ignoring a forwarding header; if the peer is your proxy, add it to Config.TrustedProxies"
	if _, err := netip.ParseAddr(r.RemoteAddr); err == nil { // net/http always gives a port
		message = "sluice: the peer's address has been rewritten; if Chi's RealIP or the like lets clients choose it, remove that and set Config.TrustedProxies"
	}
	w.Log.Logger().WarnContext(r.Context(), message, "header", w.Finder.header, "peer", peerOf(r))
}
