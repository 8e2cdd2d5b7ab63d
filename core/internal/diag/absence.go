package diag

import "sync/atomic"

// suspectAfter is how many requests must lack something before a configuration error is suspected.
const suspectAfter = 100

// An Absence notices when no request has something that requests ought to have, such as a key. The
// zero value is ready, and safe for concurrent use.
type Absence struct {
	found  atomic.Bool
	misses atomic.Int64
}

// Note records whether a request had the thing. It reports true once: when a
// hundred requests have lacked it, and none has had it.
func (a *Absence) Note(had bool) (suspect bool) {
	switch {
	case a.found.Load():
	case had:
		a.found.Store(true)
	default:
		return a.misses.Add(1) == suspectAfter
	}
	return false
}

// Found reports whether a request has had the thing.
func (a *Absence) Found() bool { return a.found.Load() }
