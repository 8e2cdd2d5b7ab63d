package admin

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"net/netip"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/internal/diag"
)

// An Authorizer says whether r may go on, and names its operator for the log of changes. A refused
// request gets 403. It gets 401 if the Authorizer has set WWW-Authenticate in reply, or else 429 if
// the Authorizer has set Retry-After.
type Authorizer func(r *http.Request, reply http.Header) (operator string, ok bool)

// BasicAuth returns an authoriser for one user of HTTP basic authentication, which is safe only over
// TLS or a private network. If password is empty, as from an unset variable, BasicAuth returns nil,
// which [New] refuses.
//
// A client that has failed 10 times in 15 minutes is refused, whatever its password, until the oldest
// failure is that old. A client is an address, as the handler's limiter finds it. A browser that has
// signed in is a client of its own, by a cookie, so a stranger at the same address cannot lock it out.
// Each process counts for itself.
func BasicAuth(user, password string) Authorizer {
	if password == "" {
		return nil
	}
	// Digests are compared, so that the time taken does not reveal the password's length.
	want := sha256.Sum256([]byte(user + ":" + password))
	attempts := newSignIns()
	return func(r *http.Request, reply http.Header) (string, bool) {
		// A browser first asks with no password, which is not a guess.
		if gotUser, gotPassword, given := r.BasicAuth(); given {
			got := sha256.Sum256([]byte(gotUser + ":" + gotPassword))
			right := subtle.ConstantTimeCompare(got[:], want[:]) == 1
			if !attempts.allow(r, reply, attempt{right: right, otherUser: gotUser != user}) {
				return "", false
			}
			if right {
				return user, true
			}
		}
		reply.Set("WWW-Authenticate", `Basic realm="Sluice", charset="UTF-8"`)
		return "", false
	}
}

// limiterKey is the context key of the handler's limiter, in a request that an Authorizer gets.
type limiterKey struct{}

// authorize returns the name of r's operator, or the reason why r may not go on.
func (h *Handler) authorize(w http.ResponseWriter, r *http.Request) (string, *problem) {
	reply := w.Header()
	operator, ok := h.config.Authorize(r.WithContext(context.WithValue(r.Context(), limiterKey{}, h.limiter)), reply)
	switch {
	case ok:
		return operator, nil
	case reply.Get("WWW-Authenticate") != "":
		return "", problemf(http.StatusUnauthorized, "sign in first")
	case reply.Get("Retry-After") != "":
		if skipped, due := h.lockouts.Take(diag.Period, 1); due {
			h.limiter.Logger().Warn("sluice: too many sign-ins to the admin page have failed", "ip", addressOf(h.limiter, r).String(), "skipped", skipped)
		}
		return "", problemf(http.StatusTooManyRequests, "too many sign-ins have failed; try again later")
	}
	return "", problemf(http.StatusForbidden, "you are not allowed to do that")
}

// addressOf returns the address of r's client, as limiter finds it.
func addressOf(limiter *core.Limiter, r *http.Request) netip.Addr {
	// With a user and a plan given, the service's own functions are not asked for them.
	return limiter.Identify(core.Request{HTTP: r, User: "-", Plan: "-"}).IP
}
