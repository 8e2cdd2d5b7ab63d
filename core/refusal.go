package core

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"github.com/sluice/sluice/core/internal/header"
)

// guessedRetry is the RetryAfter of a refusal whose end nobody knows.
const guessedRetry = time.Second

const neverFits = "This request can never fit within the limit."

// refusal returns the pass for a request that r refuses, or the gate if r is nil.
func refusal(r *rule, reason Reason, retryAfter time.Duration) Pass {
	p := Pass{Reason: reason, RetryAfter: retryAfter, Status: http.StatusTooManyRequests, rule: r}
	if r != nil {
		p.Rule = r.Name
	}
	own := true // the rule's Status and Message apply
	switch reason {
	case ReasonLimit:
		p.Message = "Too many requests."
	case ReasonBanned:
		p.Message = "Too many requests: this client is banned for a while."
	case ReasonBusy, ReasonDropped:
		p.Message = "Too many requests are in progress."
	case ReasonNeverFits:
		p.Message = neverFits
	case ReasonDenied:
		p.Status, p.Message, own = http.StatusForbidden, "This client is not allowed.", false
	case ReasonTimeout:
		p.Status, p.Message, own = http.StatusServiceUnavailable, "The request took too long.", false
	case ReasonStore:
		p.Status, p.Message, own = http.StatusServiceUnavailable, "The rate limit cannot be checked at present.", false
	case ReasonCanceled:
		p.Status, p.Message, own = http.StatusServiceUnavailable, "The request ended before it was admitted.", false
	case ReasonNoClient:
		p.Status, p.Message, own = http.StatusBadRequest, "The client cannot be identified.", false
	case ReasonBadRequest:
		p.Status, p.Message, own = http.StatusBadRequest, "The request's cost is negative.", false
	}
	if own {
		p.Status, p.Message = cmp.Or(r.Status, p.Status), cmp.Or(r.Message, p.Message)
		if reason == ReasonNeverFits && r.Message != "" {
			p.Message += " " + neverFits
		}
	}
	return p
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
func (e *RefusedError) MarshalJSON() ([]byte, error) {
	return json.Marshal(struct {
		Type       string `json:"type"`
		Title      string `json:"title"`
		Status     int    `json:"status"`
		Detail     string `json:"detail"`
		Reason     Reason `json:"reason"`
		Rule       string `json:"rule,omitempty"`
		RetryAfter int64  `json:"retry_after,omitempty"`
	}{"about:blank", cmp.Or(http.StatusText(e.Status), "Refused"), e.Status, e.Message, e.Reason, e.Rule, header.Seconds(e.RetryAfter)})
}

// ProblemJSON is the content type of a refusal.
const ProblemJSON = "application/problem+json"

// Answered reports whether the handler ran and timed out. The client has had its
// answer then, from another goroutine.
func (e *RefusedError) Answered() bool { return e.answered }

// Plain reports whether ServeHTTP would write the problem details, so that an
// adapter may leave that to its framework's error handler.
func (e *RefusedError) Plain() bool { return e.onRefuse == nil && !e.answered }

// ServeHTTP writes a refusal from [Gate.Serve]: through OnRefuse if there is
// one, and not at all for a handler that timed out, as that has been answered.
func (e *RefusedError) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch {
	case e.answered:
	case e.onRefuse != nil:
		e.onRefuse(w, r, e.Pass)
	default:
		w.Header().Set("Content-Type", ProblemJSON)
		w.WriteHeader(e.Status)
		_ = json.NewEncoder(w).Encode(e) // the client may have gone
	}
}
