package core

import (
	"cmp"
	"fmt"
	"log/slog"
	"net/netip"
	"runtime/debug"
	"slices"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/core/internal/clientip"
	"github.com/sluice/sluice/core/internal/keypart"
	"github.com/sluice/sluice/core/internal/sample"
)

const (
	// A store that comes and goes gets this many lines, and then one a minute.
	outageBurst = 5
	// A client's old dials fail for a moment after an outage. A new one must outlast this.
	outageEcho = 2 * time.Second
	// A rule is reported when this many requests have lacked its key and none has had it.
	missingKeyPatience = 100
	// With no trusted proxies, this many requests are checked for a forwarding
	// header. After that, a request is checked only if its refusal is logged.
	proxyPatience = 1000
	maxLoggedText = 128
)

// A logger writes a limiter's log. No traffic can make it write more than a few lines.
type logger struct {
	to *slog.Logger

	untrusted, overlooked once
	peersChecked          atomic.Int32
	denials, outages      sample.Sampler
	degraded, announced   atomic.Bool
	back                  atomic.Pointer[time.Time] // when the store was last said to be
}

// ruleNotes is what has been logged of one rule.
type ruleNotes struct {
	refusals, timeouts, panics   sample.Sampler
	plan, limit, absent, missing once
	keyFound                     atomic.Bool
	keyMisses                    atomic.Int64
}

type once struct{ done atomic.Bool }

func (o *once) first() bool { return !o.done.Load() && !o.done.Swap(true) }

func (l *logger) out() *slog.Logger { return cmp.Or(l.to, slog.Default()) }

func clipped(s string) string { return fmt.Sprintf("%.*s", maxLoggedText, s) }

func (l *logger) refusal(r *rule, d *Decision, finder *clientip.Finder) {
	message, sampler := "sluice: refused", &l.denials
	switch {
	case d.Reason == ReasonTimeout:
		message, sampler = "sluice: timed out", &r.notes.timeouts
	case d.Shadow:
		message, sampler = "sluice: would have refused", &r.notes.refusals
	case r != nil:
		sampler = &r.notes.refusals
	}
	skipped, ok := sampler.Take(sample.Period, 1)
	if !ok {
		return
	}
	req := d.Request
	log := l.out().With("rule", d.Rule, "reason", string(d.Reason), "client", d.Client())
	if req.IP.IsValid() { // the key may be everyone's, or a digest
		log = log.With("ip", req.IP.String())
	}
	if route := req.Route(); route != "" {
		log = log.With("route", clipped(route))
	}
	if req.Event != "" {
		log = log.With("event", clipped(req.Event))
	}
	if d.RetryAfter > 0 {
		log = log.With("retry_after", d.RetryAfter)
	}
	log.Info(message, "skipped", skipped)

	// Checked only here, where it has begun to matter, as it is too dear for every request.
	if req.HTTP != nil {
		if peer, ignored := finder.Find(req.HTTP); ignored && peer == req.IP {
			l.untrustedPeer(finder.Header(), req.HTTP.RemoteAddr)
		}
		if name := finder.Overlooked(req.HTTP); name != "" && l.overlooked.first() {
			l.out().Warn("sluice: ignoring a forwarding header; if your proxy sets it, set Config.ClientIPHeader and Config.TrustedProxies", "header", name)
		}
	}
}

// seeksProxy reports whether a request should be checked for a forwarding header
// that can only be ignored.
func (l *logger) seeksProxy() bool {
	return l.peersChecked.Load() < proxyPatience && l.peersChecked.Add(1) <= proxyPatience
}

func (l *logger) untrustedPeer(header, remoteAddr string) {
	if !l.untrusted.first() {
		return
	}
	message, from := "sluice: ignoring a forwarding header; if the peer is your proxy, add it to Config.TrustedProxies", "unix"
	if peer := clientip.Parse(remoteAddr); peer.IsValid() {
		from = peer.String()
	}
	if _, err := netip.ParseAddr(remoteAddr); err == nil { // net/http always gives a port
		message = "sluice: the peer's address has been rewritten; if Chi's RealIP or the like lets clients choose it, remove that and set Config.TrustedProxies"
	}
	l.out().Warn(message, "header", header, "peer", from)
}

// key notes how much of r's key a request had.
func (l *logger) key(r *rule, state keyState) {
	notes := &r.notes
	switch {
	case state == keyAbsent:
		if notes.absent.first() {
			l.out().Warn(`sluice: refusing a request with neither its key nor an IP; set Request.IP, or behind a Unix socket trust "unix"`, "rule", r.Name, "key", r.Key.String())
		}
	case notes.keyFound.Load():
	case state == keyWhole:
		notes.keyFound.Store(true)
	case notes.keyMisses.Add(1) >= missingKeyPatience && notes.missing.first():
		message := "sluice: no request has had the rule's key, so it counts by IP"
		if slices.Contains(r.Key.Parts(), keypart.User) {
			message += "; set Config.User, and mount the rule after authentication"
		}
		l.out().Warn(message, "rule", r.Name, "key", r.Key.String())
	}
}

func (l *logger) unknownPlan(r *rule, plan string) {
	if r.notes.plan.first() {
		l.out().Warn("sluice: a plan is not in the rule's Plans, so it gets the rule's Limit", "rule", r.Name, "plan", clipped(plan))
	}
}

func (l *logger) invalidLimit(r *rule, err error) {
	if r.notes.limit.first() {
		l.out().Warn("sluice: LimitFor returned an invalid limit, so Plans or Limit applies", "rule", r.Name, "error", err)
	}
}

func (l *logger) panicked(r *rule, cause any) {
	if _, ok := r.notes.panics.Take(sample.Period, 1); ok {
		l.out().Error("sluice: panic while answering a timeout", "rule", r.Name, "panic", cause, "stack", string(debug.Stack()))
	}
}

func (l *logger) storeFailed(err error) {
	if l.degraded.Swap(true) && l.announced.Load() {
		return
	}
	if back := l.back.Load(); back != nil && time.Since(*back) < outageEcho {
		return
	}
	if _, ok := l.outages.Take(time.Minute, outageBurst); ok && !l.announced.Swap(true) {
		l.out().Error("sluice: the store is failing, so each rule's OnStoreError applies", "error", err)
	}
}

func (l *logger) storeRecovered() {
	if l.degraded.Swap(false) && l.announced.Swap(false) {
		l.back.Store(new(time.Now()))
		l.out().Info("sluice: the store is back")
	}
}
