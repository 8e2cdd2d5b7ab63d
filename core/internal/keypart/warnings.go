package keypart

import (
	"slices"

	"github.com/sluice/sluice/core/internal/diag"
)

// Warnings warns once of a key that requests do not have. The zero value is ready, and safe for
// concurrent use.
type Warnings struct {
	whole  diag.Absence
	absent diag.Once
}

// WarnIfLacking tells w how much of r's key a request has had under the named rule.
func (r *Reader[R]) WarnIfLacking(w *Warnings, state State, log diag.Log, rule string) {
	switch {
	case state == Absent:
		if w.absent.First() {
			log.Logger().Warn(`sluice: refusing a request with neither its key nor an IP; set Request.IP, or behind a Unix socket trust "unix"`, "rule", rule, "key", r.text)
		}
	case w.whole.Note(state == Whole):
		message := "sluice: no request has had the rule's key, so it counts by IP"
		if slices.Contains(r.Parts, User) {
			message += "; set Config.User, and mount the rule after authentication"
		}
		log.Logger().Warn(message, "rule", rule, "key", r.text)
	}
}
