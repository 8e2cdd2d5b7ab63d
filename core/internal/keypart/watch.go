package keypart

import (
	"slices"
	"sync/atomic"

	"github.com/sluice/sluice/core/internal/diag"
)

// A key is reported when this many requests have lacked it and none has had it.
const patience = 100

// A Watcher warns once of a key that requests do not have. The zero value is
// ready, and safe for concurrent use.
type Watcher struct {
	found           atomic.Bool
	misses          atomic.Int64
	absent, missing diag.Once
}

// WarnIfLacking tells w how much of r's key a request has had under the named rule.
func (r *Reader[R]) WarnIfLacking(w *Watcher, state State, log diag.Log, rule string) {
	switch {
	case state == Absent:
		if w.absent.First() {
			log.Logger().Warn(`sluice: refusing a request with neither its key nor an IP; set Request.IP, or behind a Unix socket trust "unix"`, "rule", rule, "key", r.text)
		}
	case w.found.Load():
	case state == Whole:
		w.found.Store(true)
	default:
		misses := w.misses.Add(1)
		if misses < patience || !w.missing.First() {
			return
		}
		message := "sluice: no request has had the rule's key, so it counts by IP"
		if slices.Contains(r.Parts, User) {
			message += "; set Config.User, and mount the rule after authentication"
		}
		log.Logger().Warn(message, "rule", rule, "key", r.text)
	}
}
