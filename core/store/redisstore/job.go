package redisstore

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/strategy"
)

// A job is the part of a batch that one script call can apply. It holds copies,
// because its caller may leave before it is done.
type job struct {
	lane    *lane
	grain   grain
	group   string // what its keys have in common at that grain
	receipt string // the key under which its call keeps the reply, or ""
	ops     []store.Op
	keys    []string
	places  []int // of ops in the batch
	results []strategy.Decision

	deadline deadline
	replies  uint64      // how many the lane had had when the job joined it
	hurried  bool        // it had less than half of the timeout left by then
	claimed  atomic.Bool // by a worker, to send it, or by its caller, to drop it
	done     chan error  // gets one value

	// The timer is left running from one use of the job to the next, as that is
	// cheaper than setting and stopping it each time.
	timer   *time.Timer
	alarm   chan struct{}
	alarmAt time.Time // zero once it has been heard
}

func (s *Store) newJob(l *lane, g grain, group string) *job {
	j, ok := s.jobs.Get().(*job)
	if !ok {
		alarm := make(chan struct{}, 1)
		j = &job{done: make(chan error, 1), alarm: alarm}
		j.timer = time.AfterFunc(s.timeout, func() {
			select {
			case alarm <- struct{}{}:
			default:
			}
		})
	}
	j.lane, j.grain, j.group = l, g, group
	j.ops, j.keys, j.places, j.results = j.ops[:0], j.keys[:0], j.places[:0], j.results[:0]
	j.receipt = ""
	j.claimed.Store(false)
	return j
}

func (j *job) add(op *store.Op, key string, place int) {
	j.ops, j.keys, j.places = append(j.ops, *op), append(j.keys, key), append(j.places, place)
	j.results = append(j.results, strategy.Decision{})
}

// callKey is equal for jobs that may share a call.
func (j *job) callKey() string { return cmp.Or(j.receipt, j.group) }

// claim reports whether the caller is the first to say what becomes of the job.
func (j *job) claim() bool { return j.claimed.CompareAndSwap(false, true) }

// wait waits for the job's error. If the job is not done, it is still the lane's.
// Time in which the process was held up does not count, as the server has not had it.
func (j *job) wait(ctx context.Context) (done bool, err error) {
	s, until := j.lane.store, j.deadline.at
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
			return false, errTimeout
		}
	}
	return true, <-j.done
}
