package core

import (
	"cmp"
	"fmt"
	"net/http"
	"time"

	"github.com/sluice/sluice/core/internal/quota"
	"github.com/sluice/sluice/core/internal/respond"
)

const neverFits = "This request can never fit within the limit."

// wording returns a reason's status and message, and whether a rule's own Status and Message replace
// them.
func (r Reason) wording() (status int, message string, replaceable bool) {
	switch r {
	case ReasonBanned:
		return http.StatusTooManyRequests, "Too many requests: this client is banned for a while.", true
	case ReasonBusy, ReasonDropped:
		return http.StatusTooManyRequests, "Too many requests are in progress.", true
	case ReasonOverloaded:
		return http.StatusServiceUnavailable, "The service is overloaded.", true
	case ReasonNeverFits:
		return http.StatusTooManyRequests, neverFits, true
	case ReasonDenied:
		return http.StatusForbidden, "This client is not allowed.", false
	case ReasonTimeout:
		return http.StatusServiceUnavailable, "The request took too long.", false
	case ReasonStore:
		return http.StatusServiceUnavailable, "The rate limit cannot be checked at present.", false
	case ReasonCanceled:
		return http.StatusServiceUnavailable, "The request ended before it was admitted.", false
	case ReasonNoClient:
		return http.StatusBadRequest, "The client cannot be identified.", false
	case ReasonBadRequest:
		return http.StatusBadRequest, "The request's cost is negative.", false
	}
	return http.StatusTooManyRequests, "Too many requests.", true
}

// refusal returns the pass for a request that r refuses, or the gate if r is nil.
func refusal(r *rule, reason Reason, retryAfter time.Duration) (p Pass) {
	p.refuse(r, reason, retryAfter)
	return p
}

// refuse is like refusal, and fills in p, which must be zero.
func (p *Pass) refuse(r *rule, reason Reason, retryAfter time.Duration) {
	status, message, replaceable := reason.wording()
	p.Reason, p.RetryAfter, p.rule = reason, retryAfter, r
	p.Status, p.Message = status, message
	if r != nil {
		p.Rule = r.Name
	}
	if replaceable {
		p.Status, p.Message = cmp.Or(r.Status, status), cmp.Or(r.Message, message)
		if reason == ReasonNeverFits && r.Message != "" {
			p.Message += " " + neverFits
		}
	}
}

func (p *Pass) problem() respond.Problem {
	return respond.Problem{Status: p.Status, Detail: p.Message, Reason: string(p.Reason), Rule: p.Rule}
}

func prepareRefusal(r *rule, reason Reason) *respond.Body {
	p := refusal(r, reason, 0)
	return respond.NewBody(p.problem())
}

// gateRefusals are the usual refusals that come from no rule.
var gateRefusals = []*respond.Body{prepareRefusal(nil, ReasonDenied)}

// usualRefusals encodes the refusals that a flood would get from the rule.
func usualRefusals(r *rule) (bodies []*respond.Body) {
	add := func(reason Reason, such func(*quota.Quota) bool) {
		if r.LimitFor != nil || r.quotas.Has(such) {
			bodies = append(bodies, prepareRefusal(r, reason))
		}
	}
	add(ReasonLimit, (*quota.Quota).IsRate)
	add(ReasonBusy, (*quota.Quota).IsSlot)
	add(ReasonOverloaded, (*quota.Quota).IsAdaptive)
	if r.Ban > 0 {
		bodies = append(bodies, prepareRefusal(r, ReasonBanned))
	}
	return bodies
}

// body returns the refusal's problem details. It encodes them unless they were encoded at set-up.
func (p *Pass) body() *respond.Body {
	prepared := gateRefusals
	if p.rule != nil {
		prepared = p.rule.refusals
	}
	for _, body := range prepared {
		if body.Status == p.Status && body.Detail == p.Message && body.Reason == string(p.Reason) && body.Rule == p.Rule {
			return body
		}
	}
	return respond.NewBody(p.problem())
}

// A RefusedError is a refusal as an error. It marshals itself as RFC 9457
// problem details.
type RefusedError struct {
	Pass

	onRefuse func(http.ResponseWriter, *http.Request, Pass)
	answered bool
}

func (e *RefusedError) Error() string {
	text := "sluice: refused"
	if e.Rule != "" {
		text += fmt.Sprintf(" by rule %q", e.Rule)
	}
	text += fmt.Sprintf(" (%s): %s", e.Reason, e.Message)
	if e.RetryAfter > 0 {
		text += fmt.Sprintf(" Retry after %v.", e.RetryAfter)
	}
	return text
}

// MarshalJSON implements [json.Marshaler].
func (e *RefusedError) MarshalJSON() ([]byte, error) { return e.body().JSON(e.RetryAfter), nil }

// ProblemJSON is the content type of a refusal, for an adapter whose framework writes the refusal.
const ProblemJSON = respond.ProblemJSON

// Answered reports whether the handler ran and timed out. The client has then had its answer, from
// another goroutine. Answered is only for adapters.
func (e *RefusedError) Answered() bool { return e.answered }

// Plain reports whether ServeHTTP would write the problem details. It is only for an adapter, which
// may leave a plain refusal to its framework's error handler.
func (e *RefusedError) Plain() bool { return e.onRefuse == nil && !e.answered }

// ServeHTTP writes a refusal from [Gate.Serve]: through OnRefuse if there is
// one, and not at all for a handler that timed out, as that has been answered.
func (e *RefusedError) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch {
	case e.answered:
	case e.onRefuse != nil:
		e.onRefuse(w, r, e.Pass)
	default:
		e.body().Send(w, e.RetryAfter)
	}
}
