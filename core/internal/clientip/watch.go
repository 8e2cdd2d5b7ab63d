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

	checked               atomic.Int32
	untrusted, overlooked diag.Once
}

// Client returns the address of r's client, which is not valid if there is none.
func (w *Watcher) Client(r *http.Request) netip.Addr {
	if w.Finder.trustsNobody() {
		if w.checked.Load() >= patience {
			return Parse(r.RemoteAddr)
		}
		w.checked.Add(1)
	}
	client, ignored := w.Finder.Find(r)
	if ignored {
		w.warnOfPeer(r)
	}
	return client
}

// Refused takes a closer look at a request that was counted as client's and
// refused. That is too dear for every request, and here it has begun to matter.
func (w *Watcher) Refused(r *http.Request, client netip.Addr) {
	if peer, ignored := w.Finder.Find(r); ignored && peer == client {
		w.warnOfPeer(r)
	}
	if name := w.Finder.overlooked(r); name != "" && w.overlooked.First() {
		w.Log.Logger().WarnContext(r.Context(),
			"sluice: ignoring a forwarding header; if your proxy sets it, set Config.ClientIPHeader and Config.TrustedProxies", "header", name)
	}
}

func (w *Watcher) warnOfPeer(r *http.Request) {
	if !w.untrusted.First() {
		return
	}
	message, from := "sluice: ignoring a forwarding header; if the peer is your proxy, add it to Config.TrustedProxies", "unix"
	if peer := Parse(r.RemoteAddr); peer.IsValid() {
		from = peer.String()
	}
	if _, err := netip.ParseAddr(r.RemoteAddr); err == nil { // net/http always gives a port
		message = "sluice: the peer's address has been rewritten; if Chi's RealIP or the like lets clients choose it, remove that and set Config.TrustedProxies"
	}
	w.Log.Logger().WarnContext(r.Context(), message, "header", w.Finder.header, "peer", from)
}
