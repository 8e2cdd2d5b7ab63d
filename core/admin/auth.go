package admin

import (
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
)

// An Authorizer says whether r may go on, and names its operator for the log of changes. A refused
// request gets 403, or 401 if the Authorizer has set WWW-Authenticate in reply.
type Authorizer func(r *http.Request, reply http.Header) (operator string, ok bool)

// BasicAuth returns an authoriser for one user of HTTP basic authentication, which is safe only over
// TLS or a private network. If password is empty, as from an unset variable, BasicAuth returns nil,
// which [New] refuses.
func BasicAuth(user, password string) Authorizer {
	if password == "" {
		return nil
	}
	// Digests are compared, so that the time taken does not reveal the password's length.
	want := sha256.Sum256([]byte(user + ":" + password))
	return func(r *http.Request, reply http.Header) (string, bool) {
		gotUser, gotPassword, _ := r.BasicAuth()
		got := sha256.Sum256([]byte(gotUser + ":" + gotPassword))
		if subtle.ConstantTimeCompare(got[:], want[:]) == 1 {
			return user, true
		}
		reply.Set("WWW-Authenticate", `Basic realm="Sluice", charset="UTF-8"`)
		return "", false
	}
}
