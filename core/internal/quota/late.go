package quota

import (
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/core/internal/limits"
)

// maxLate bounds how many quotas a table caches beyond its fixed quotas.
const maxLate = 1 << 15

// manyWindows is more lengths of window than a rule's plans and contracts plausibly have.
const manyWindows = 32

// late caches the quotas of limits that were not known at set-up. When the cache is full, a new quota
// replaces a random quota. Limits that are no longer used therefore make way, and the share of misses
// grows only gradually with the number of limits.
type late struct {
	quotas sync.Map // This maps limits.Terms to *Quota.

	mu      sync.Mutex // mu is held to change quotas.
	kept    []*Quota
	windows []time.Duration // Up to manyWindows distinct windows are recorded.
	churns  atomic.Bool
}

// Late returns the quota of a limit that was not known at set-up, or check's error for it.
func (s *Table) Late(t limits.Terms, check func(limits.Terms) error) (*Quota, error) {
	if q, ok := s.late.quotas.Load(t); ok {
		return q.(*Quota), nil
	}
	if err := check(t); err != nil {
		return nil, err
	}
	q := s.options.newQuota(t)
	q.Account.Family = including(s.Base.Account.Family, q)
	return s.late.keep(q), nil
}

// Churns reports whether the late limits have had so many windows that the windows seem to be computed
// for each request. Each window has its own counter, so nothing would add up.
func (s *Table) Churns() bool { return s.late.churns.Load() }

// keep caches q and returns it, or returns an equal quota that another request has just cached.
func (l *late) keep(q *Quota) *Quota {
	l.mu.Lock()
	defer l.mu.Unlock()
	if other, loaded := l.quotas.LoadOrStore(q.Terms, q); loaded {
		return other.(*Quota)
	}
	if !l.churns.Load() && !slices.Contains(l.windows, q.Terms.Window) {
		l.windows = append(l.windows, q.Terms.Window)
		l.churns.Store(len(l.windows) == manyWindows)
	}
	if len(l.kept) < maxLate {
		l.kept = append(l.kept, q)
		return q
	}
	i := rand.IntN(maxLate)
	l.quotas.Delete(l.kept[i].Terms)
	l.kept[i] = q
	return q
}
