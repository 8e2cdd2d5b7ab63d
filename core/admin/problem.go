package admin

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/sluice/sluice/core"
)

// A problem is the API's answer to a request that fails, in the form of RFC 9457.
type problem struct {
	Title  string `json:"title"`
	Status int    `json:"status"`
	Detail string `json:"detail"`
	// Cause is the store's own error, and Outage says that the store is out of reach.
	Cause  string `json:"cause,omitempty"`
	Outage bool   `json:"outage,omitempty"`
}

func problemf(status int, format string, args ...any) *problem {
	return &problem{Title: http.StatusText(status), Status: status, Detail: fmt.Sprintf(format, args...)}
}

func wrongMethod(w http.ResponseWriter, allowed string) *problem {
	w.Header().Set("Allow", allowed)
	return problemf(http.StatusMethodNotAllowed, "use %s", allowed)
}

// problemOf puts an error from the limiter in an operator's words, and returns nil if err is nil.
// upshot tells the operator the consequence if the store has failed.
func (h *Handler) problemOf(err error, upshot string) *problem {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, core.ErrUnknownRule):
		return problemf(http.StatusNotFound, "%s", withoutPrefix(err))
	case errors.Is(err, core.ErrInvalidBan), errors.Is(err, core.ErrInvalidOverride):
		return problemf(http.StatusBadRequest, "%s", withoutPrefix(err))
	}
	p := problemf(http.StatusServiceUnavailable, "the store has failed, so %s", upshot)
	if shared := h.limiter.Stats().Shared; shared != nil && shared.Degraded {
		p.Detail = "the store is out of reach, so " + upshot
		p.Outage = true
	}
	p.Cause = withoutPrefix(err)
	return p
}

func withoutPrefix(err error) string { return strings.TrimPrefix(err.Error(), "sluice: ") }

func writeJSON(w http.ResponseWriter, status int, contentType string, body any) {
	w.Header().Set("Content-Type", contentType)
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // The write fails only if the client has gone.
}
