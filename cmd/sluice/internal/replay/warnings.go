package replay

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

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
}

func (s *seen) add(e *accesslog.Entry, proxied bool) {
	if e.User != "" {
		s.users++
	}
	if e.NoMethod {
		s.noMethod++
	}
	if proxied {
		s.proxied++
	}
	switch e.Status {
	case 0:
		s.noStatus++
	case http.StatusTooManyRequests:
		s.limited++
	}
}

// behindProxy reports whether the peer has an address that a site's own proxy would.
func behindProxy(e *accesslog.Entry) bool { return e.Peer.IsPrivate() || e.Peer.IsLoopback() }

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

func (r *run) warnings(doc *policy.Document, logs []*accesslog.Log) []string {
	warnings := []string{}
	count := func(n int64, what, mend string) {
		if n > 0 {
			warnings = append(warnings, fmt.Sprintf("%s: %s; %s", what, humanize.Comma(n), mend))
		}
	}
	count(int64(r.store.Stats().Evictions), "counters dropped for want of memory", "refusals may be too few, so raise --memory")
	for _, skip := range r.result.Skips {
		if skip.Reason == accesslog.Late {
			count(skip.Lines, "requests left out for being too far out of order", "give each file as an argument, or raise --reorder")
		}
	}
	count(r.seen.proxied, "requests that count as their proxy's", "to read "+forwardingHeader(doc)+", list the proxy in trusted_proxies")
	count(r.seen.noClient, "requests refused for having no address", `log `+forwardingHeader(doc)+`, and list "unix" in trusted_proxies`)
	count(r.seen.noMethod, "requests with no method, taken as GET", "name the field with --field method=NAME")
	count(r.seen.limited, "requests that were logged as 429", "they are judged afresh, with that status")
	namesUser := func(entry string) bool { return strings.HasPrefix(entry, "user:") }
	if r.seen.users == 0 && slices.ContainsFunc(slices.Concat(doc.Policy.Allow, doc.Policy.Deny), namesUser) {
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
