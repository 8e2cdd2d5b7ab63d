package core

import (
	"net/http"
	"strconv"

	"github.com/sluice/sluice/core/internal/header"
	"github.com/sluice/sluice/core/strategy"
)

// setHeaders tells the client about its quotas. It returns the note of the
// default family, if it has set that.
func (a *attempt) setHeaders(h http.Header) (note header.Note) {
	style := a.config.Headers
	if style == HeadersNone {
		return note
	}
	for i := range a.claims {
		if !a.shows(i) {
			continue
		}
		c, d := &a.claims[i], &a.results[i]
		names := c.rule.headers
		if names == nil && style != HeadersX {
			lasts := micros(untilFull(d)) - a.waited
			if !a.pass.Allowed && a.pass.RetryAfter > 0 && (i == a.decider || lasts > a.pass.RetryAfter) {
				lasts = a.pass.RetryAfter // the draft has Retry-After no earlier than this
			}
			header.AddIETF(h, &c.quota.policy, d.Remaining, header.Seconds(max(lasts, 0)))
		}
		if names == nil && style == HeadersIETF || !a.leads(i) {
			continue
		}
		if names == nil {
			names = header.Default
		}
		epoch := resetEpoch(d)
		if len(a.marks) > 0 && (a.pass.Allowed || i != a.decider) && names.Tighter(h, d.Remaining, epoch) {
			continue
		}
		fields := names.Add(h, &a.values)
		if fields.Fill(&a.values, &c.quota.policy, d.Remaining, epoch); names == header.Default {
			note = fields.Note()
		}
	}
	return note
}

// untilFull returns how long until the full quota is back.
func untilFull(d *strategy.Decision) int64 { return max(d.Reset, d.Ban) }

// resetEpoch returns that time in seconds since the Unix epoch, rounded up.
func resetEpoch(d *strategy.Decision) int64 { return (d.Now + untilFull(d) + 999_999) / 1_000_000 }

// shows reports whether claim i belongs in the headers.
func (a *attempt) shows(i int) bool {
	c := &a.claims[i]
	return !c.rule.Shadow && c.quota.isRate() && a.counted(i)
}

// leads reports whether claim i speaks for its family of headers: it has
// refused the request, or else is the tightest.
func (a *attempt) leads(i int) bool {
	if i == a.decider {
		return true
	}
	for j := range a.claims {
		if j != i && a.shows(j) && a.claims[j].rule.headers.Equal(a.claims[i].rule.headers) &&
			(j == a.decider || a.tighter(j, i) || j < i && !a.tighter(i, j)) {
			return false
		}
	}
	return true
}

func setRefusalHeaders(h http.Header, p *Pass) {
	if p.RetryAfter > 0 {
		h.Set("Retry-After", strconv.FormatInt(header.Seconds(p.RetryAfter), 10))
	}
	h.Set("Cache-Control", "no-store")
	h.Del("Content-Length")
}
