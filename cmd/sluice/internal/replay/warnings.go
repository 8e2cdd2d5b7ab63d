package replay

import (
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/sluice/sluice/cmd/sluice/internal/accesslog"
	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/policy"
)

// seen counts the requests that bear on how far a result can be trusted.
type seen struct {
	users, noStatus, noMethod, noClient, limited int64
	// proxied counts requests from a proxy that the policy takes for their client.
	proxied int64
	// listed counts forwarded lists whose last, public address is taken for the client.
	listed int64
	// private counts requests from a private address that name no other.
	private int64
}

func (s *seen) add(e *accesslog.Entry) {
	if e.User != "" {
		s.users++
	}
	if e.NoMethod {
		s.noMethod++
	}
	switch e.Status {
	case 0:
		s.noStatus++
	case http.StatusTooManyRequests:
		s.limited++
	}
}

// checkClient counts the signs that a proxy is taken for the request's client.
func (r *run) checkClient(e *accesslog.Entry, request *core.Request) {
	private := e.Peer.IsPrivate() || e.Peer.IsLoopback() // as a site's own proxy would be
	switch {
	case e.Forwarded == "" && !r.builder.proxied:
		if private {
			r.seen.private++
		}
	case !private && e.Forwarded == "", r.gate.Limiter().Identify(*request).IP != e.Peer.Unmap():
	case private:
		r.seen.proxied++
	default:
		r.seen.listed++
	}
}

// notes returns what the logs turned out to lack for a rule.
func (s *seen) notes(rule *core.Rule) (notes []string) {
	if s.users == 0 && slices.Contains(rule.Key.Sources(), "user") {
		notes = append(notes, "no line names a user, so every request counts as anonymous")
	}
	if s.noStatus > 0 && (rule.Refund != nil || rule.ResetOn != nil) {
		notes = append(notes, "lines with no status keep their charge: "+humanize.Comma(s.noStatus))
	}
	return notes
}

func (r *run) warnings(doc *policy.Document, logs []*accesslog.Log, span, wanted time.Duration) []string {
	warnings := []string{}
	count := func(n int64, what, fix string) {
		if n > 0 {
			warnings = append(warnings, fmt.Sprintf("%s: %s; %s", what, humanize.Comma(n), fix))
		}
	}
	count(int64(r.store.Stats().Evictions), "counters dropped for want of memory", "refusals may be too few, so raise --memory")
	fix := "give each file as an argument, or raise --reorder"
	if span < wanted {
		fix = "raise --memory"
		warnings = append(warnings, fmt.Sprintf("memory shortened the reordering from %v to %v; if lines are further out of order, raise --memory", wanted, span))
	}
	for _, skip := range r.result.Skips {
		if skip.Reason == accesslog.Late {
			count(skip.Lines, "requests left out for being too far out of order", fix)
		}
	}
	if skipped := r.result.Skips.Lines(); skipped > r.result.Requests {
		count(skipped, "most lines were skipped", "if they are requests, the figures are too low, so see the reasons for skipping them")
	}
	count(r.seen.proxied, "requests that count as their proxy's", "to read "+forwardingHeader(doc)+", list the proxy in trusted_proxies")
	if len(doc.Limiter.TrustedProxies) == 0 && doc.Limiter.ProxyHops == 0 {
		count(r.seen.listed, "requests that count as the last address of a forwarded list", "if that is a proxy, list it in trusted_proxies")
	}
	if r.seen.private > r.result.Requests/2 { // a few are health checks
		count(r.seen.private, "requests from a private address that name no other client", "if that is a proxy, log "+forwardingHeader(doc)+" or replay the proxy's log")
	}
	var unsure, noYear int64
	programs := map[[2]string]bool{}
	for _, f := range r.result.Formats {
		unsure, noYear = unsure+f.Unsure, noYear+f.NoYear
		programs[[2]string{f.Service, f.Name}] = true
	}
	count(unsure, "lines in which another address could be the client", `the one before " - " is used, or else the first; remove the others if that is wrong`)
	count(noYear, "lines with no year, taken as within the last year", "to be sure, use journalctl -o short-iso or log the time")
	if len(programs) > 1 {
		warnings = append(warnings, "the requests are in several formats or from several services; if one passes them on to another, they count twice, so keep only its lines")
	}
	count(r.seen.noClient, "requests refused for having no address", `log `+forwardingHeader(doc)+`, and list "unix" in trusted_proxies`)
	count(r.seen.noMethod, "requests with no method, taken as GET", "name the field with --field method=NAME")
	count(r.seen.limited, "requests that were logged as 429", "they are judged afresh, with that status")
	if r.seen.users == 0 && listsUsers(doc) {
		warnings = append(warnings, "no line names a user, so the users in allow and deny match nothing")
	}
	for _, l := range logs {
		if l.Empty() {
			warnings = append(warnings, l.Name+" holds no request")
			continue
		}
		for _, field := range l.UnseenFields() {
			warnings = append(warnings, fmt.Sprintf("no line of %s has the field %q that --field names", l.Name, field))
		}
	}
	return warnings
}
