package remote

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/store/driver"
	"github.com/sluice/sluice/core/strategy"
)

// A job is the part of a batch that one call can apply. It holds copies,
// because its caller may leave before it is done.
type job struct {
	queue   *queue
	scope   driver.Scope
	group   group
	receipt string // the key under which its call keeps the reply, or ""
	ops     []store.Op
	keys    []string
	places  []int // of ops in the batch
	results []strategy.Decision

	needsHeartbeat bool
	err            error  // of its call
	epoch          *epoch // in which that was made, or nil

	deadline deadline
	replies  uint64      // how many the queue had had when the job joined it
	hurried  bool        // it had less than half of the timeout left by then
	claimed  atomic.Bool // by a worker, to send it, or by its caller, to drop it
	done     chan error  // gets one value

	// The timer is left running from one use of the job to the next, as that is
	// cheaper than setting and stopping it each time.
	timer   *time.Timer
	alarm   chan struct{}
	alarmAt time.Time // zero once it has been heard
}

// A group is what the keys of one call have in common.
type group struct {
	ID
	receipt string
}

func groupOf(scope driver.Scope, op *store.Op) group {
	switch scope {
	case driver.ScopeShard:
		return group{}
	case driver.ScopeClient:
		return group{ID: ID{Key: op.Key}}
	}
	return group{ID: IDOf(op)}
}

// newJob returns an empty job for first, and for the operations that may share a call with it.
func (s *Store) newJob(q *queue, scope driver.Scope, first *store.Op) *job {
	j, ok := s.jobs.Get().(*job)
	if !ok {
		alarm := make(chan struct{}, 1)
		j = &job{done: make(chan error, 1), alarm: alarm}
		j.timer = time.AfterFunc(s.Timeout, func() {
			select {
			case alarm <- struct{}{}:
			default:
			}
		})
	}
	j.queue, j.scope, j.group = q, scope, groupOf(scope, first)
	j.ops, j.keys, j.places, j.results = j.ops[:0], j.keys[:0], j.places[:0], j.results[:0]
	j.receipt, j.needsHeartbeat = "", false
	j.claimed.Store(false)
	return j
}

func (j *job) add(op *store.Op, key string, place int) {
	j.ops, j.keys, j.places = append(j.ops, *op), append(j.keys, key), append(j.places, place)
	j.results = append(j.results, strategy.Decision{})
}

// callGroup is equal for jobs that may share a call. A job with a receipt has a call to itself.
func (j *job) callGroup() group { return group{j.group.ID, j.receipt} }

// claim reports whether the caller is the first to say what becomes of the job.
func (j *job) claim() bool { return j.claimed.CompareAndSwap(false, true) }

// wait waits for the job's error. If the job is not done, it is still the queue's.
// Time in which the process was held up does not count, as the server has not had it.
func (j *job) wait(ctx context.Context) (done bool, err error) {
	s, until := j.queue.store, j.deadline.at
	for len(j.done) == 0 {
		if j.alarmAt.IsZero() || until.Before(j.alarmAt) {
			j.alarmAt = until
			j.timer.Reset(time.Until(until))
		}
		select {
		case err := <-j.done:
			return true, err
		case <-ctx.Done():
			return false, ctx.Err()
		case <-j.alarm:
			j.alarmAt = time.Time{}
		}
		until = s.until(j.deadline)
		if !time.Now().Before(until) && len(j.done) == 0 {
			return false, s.errTimeout
		}
	}
	return true, <-j.done
}
