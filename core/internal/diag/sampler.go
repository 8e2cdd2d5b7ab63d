package diag

import (
	"sync/atomic"
	"time"
)

// Period is the usual time between two lines of one kind.
const Period = 10 * time.Second

// epoch lets Take read only the monotonic clock, which takes half as long as time.Now.
var epoch = time.Now()

// A Sampler lets a burst of events through, and then one in each period. The
// zero value is ready, and safe for concurrent use.
type Sampler struct{ busyUntil, skipped atomic.Int64 }

// Take reports whether to log this event, and how many were skipped before it.
func (s *Sampler) Take(period time.Duration, burst int64) (skipped int64, ok bool) {
	until := s.busyUntil.Load()
	now := epoch.UnixNano() + int64(time.Since(epoch))
	ahead := max(until-now, 0)
	if ahead > burst*int64(period) { // The clock has been set back.
		ahead = 0
	}
	if ahead > (burst-1)*int64(period) || !s.busyUntil.CompareAndSwap(until, now+ahead+int64(period)) {
		s.skipped.Add(1)
		return 0, false
	}
	return s.skipped.Swap(0), true
}
