package redisstore

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

// stalls adds up the time in which this process was stopped or had no core free,
// for as long as some request waits. It sets a timer, and sees how late that is.
type stalls struct {
	slice   time.Duration // between timers; lateness up to this is ordinary
	sum     atomic.Int64  // a time.Duration
	waiting atomic.Int64
	armed   atomic.Bool

	mu      sync.Mutex
	due     time.Time // of the timer that is set
	counted time.Time // up to here
}

func sliceOf(timeout time.Duration) time.Duration {
	return min(max(timeout/16, time.Millisecond), 25*time.Millisecond)
}

func (s *stalls) total() time.Duration { return time.Duration(s.sum.Load()) }

func (s *stalls) watch() {
	s.waiting.Add(1)
	s.arm()
}

func (s *stalls) unwatch() { s.waiting.Add(-1) }

func (s *stalls) arm() {
	if !s.armed.Load() && s.waiting.Load() > 0 && !s.armed.Swap(true) {
		s.set()
	}
}

func (s *stalls) set() {
	due := time.Now().Add(s.slice)
	s.setDue(due)
	time.AfterFunc(s.slice, func() {
		s.measure(due)
		if s.waiting.Load() > 0 {
			s.set()
			return
		}
		s.setDue(time.Time{})
		s.armed.Store(false)
		s.arm() // for a request that has just come
	})
}

func (s *stalls) setDue(due time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.due = due
}

// measure reports whether the process has been held up since due, and counts that. A
// timer's goroutine runs ahead of others, so this first goes to the back of the queue.
func (s *stalls) measure(due time.Time) (late bool) {
	runtime.Gosched()
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.count(due)
}

// totalNow is total with the present stall, in which the timer has not had its turn.
func (s *stalls) totalNow() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.due.IsZero() {
		s.count(s.due)
	}
	return s.total()
}

func (s *stalls) count(due time.Time) (late bool) {
	now := time.Now()
	if now.Sub(due) <= s.slice {
		return false
	}
	// The slice before due is counted too, or a process that is always late would still run out of time.
	from := due.Add(-s.slice)
	if from.Before(s.counted) {
		from = s.counted
	}
	s.sum.Add(int64(now.Sub(from)))
	s.counted = now
	return true
}
