package remote

import (
	"context"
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

// A deadline is the end of a wait, which the stalls since its start put off.
type deadline struct {
	at      time.Time
	stalled time.Duration // the total at the start
}

// startWait returns the deadline of a request. The caller must call endWait.
func (s *Store) startWait(ctx context.Context) deadline {
	s.stalls.waiting.Add(1)
	s.stalls.arm()
	stalled := s.stalls.total()
	return deadline{Since(ctx).Add(s.Timeout), stalled}
}

func (s *Store) endWait() { s.stalls.waiting.Add(-1) }

// until returns the time to which d has been put off.
func (s *Store) until(d deadline) time.Time {
	return d.at.Add(min(s.stalls.totalNow()-d.stalled, CallTimeout(s.Timeout)))
}

func (s *stalls) arm() {
	if !s.armed.Load() && s.waiting.Load() > 0 && !s.armed.Swap(true) {
		s.set(time.Now())
	}
}

func (s *stalls) set(now time.Time) {
	due := now.Add(s.slice)
	s.setDue(due)
	time.AfterFunc(time.Until(due), func() {
		runtime.Gosched() // a timer's goroutine runs ahead of the others
		now := time.Now()
		s.totalNow()
		if s.waiting.Load() > 0 {
			s.set(now)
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

// totalNow is total with the present stall, in which the timer has not had its turn.
func (s *stalls) totalNow() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	if now := time.Now(); !s.due.IsZero() && now.Sub(s.due) > s.slice {
		// The slice before it counts too, or a process that is always late would still run out of time.
		from := s.due.Add(-s.slice)
		if from.Before(s.counted) {
			from = s.counted
		}
		s.sum.Add(int64(now.Sub(from)))
		s.counted = now
	}
	return s.total()
}

// Stall counts d as time in which the process had no core free. It is for tests.
func (s *Store) Stall(d time.Duration) { s.stalls.sum.Add(int64(d)) }
