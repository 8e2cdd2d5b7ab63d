package redisstore

import (
	"cmp"
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/strategy"
)

// A job is the part of a batch that one script call can apply: all of it on
// one server. It holds copies, because its caller may leave before it is done.
type job struct {
	lane    *lane
	ops     []store.Op
	keys    []string
	places  []int // of ops in the batch
	results []strategy.Decision

	deadline time.Time
	replies  uint64      // how many the lane had had when the job joined it
	decides  bool        // it has a Spend or a Check, which is useless once its caller has left
	undoes   bool        // it takes back part of another, in the time that one has left
	left     atomic.Bool // its caller has left
	done     chan error  // gets one value

	// The timer is left running from one use of the job to the next, as that is
	// cheaper than setting and stopping it each time.
	timer   *time.Timer
	alarm   chan struct{}
	alarmAt time.Time // zero once it has been heard
}

// exchange sends a batch and waits for its results until the deadline.
func (s *Store) exchange(ctx context.Context, ops []store.Op, results []strategy.Decision, deadline time.Time, undoes bool) error {
	if len(ops) > 0 && !s.router.ready() {
		if err := s.awaitSlotMap(ctx, &ops[0], deadline); err != nil {
			return err
		}
	}
	jobs := s.split(make([]*job, 0, 4), ops)
	for _, j := range jobs {
		j.deadline, j.undoes = deadline, undoes
		j.lane.submit(j)
	}
	var failure error
	var late []*job
	for _, j := range jobs {
		done, err := j.wait(ctx)
		failure = cmp.Or(failure, err)
		if !done {
			late = append(late, j)
			continue
		}
		if err == nil {
			for i, place := range j.places {
				results[place] = j.results[i]
			}
		}
		s.jobs.Put(j)
	}
	if len(late) == 0 {
		return failure
	}
	if err := ctx.Err(); err != nil {
		s.abandon(late, slices.Clone(ops), slices.Clone(results))
		clear(results)
		return err
	}
	for _, j := range late {
		j.lane.timedOut(j)
	}
	if slices.ContainsFunc(ops, takesSlot) {
		s.abandon(late, nil, nil)
	}
	return failure
}

// awaitSlotMap waits for a cluster client to load its slots. Sent before that, the
// jobs for all nodes would share a lane, and wait for the slowest.
func (s *Store) awaitSlotMap(ctx context.Context, op *store.Op, deadline time.Time) error {
	j := s.newJob(s.router.unmapped)
	j.ops, j.keys = append(j.ops, *op), append(j.keys, s.names.key(op))
	j.deadline, j.undoes = deadline, false
	j.lane.submit(j)
	done, err := j.wait(ctx)
	if !done {
		s.abandon([]*job{j}, nil, nil)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		j.lane.timedOut(j)
	}
	return err
}

func takesSlot(op store.Op) bool {
	return op.Verb == strategy.Spend && op.Counter.Limit.Kind == strategy.Concurrency
}

// split groups ops into jobs.
func (s *Store) split(jobs []*job, ops []store.Op) []*job {
	for place := range ops {
		op := &ops[place]
		key := s.names.key(op)
		lane := s.router.lane(key)
		i := slices.IndexFunc(jobs, func(j *job) bool {
			if s.router.bySlot {
				return j.ops[0].Key == op.Key
			}
			return j.lane == lane
		})
		if i < 0 {
			i, jobs = len(jobs), append(jobs, s.newJob(lane))
		}
		j := jobs[i]
		j.ops, j.keys, j.places = append(j.ops, *op), append(j.keys, key), append(j.places, place)
		j.results = append(j.results, strategy.Decision{})
		j.decides = j.decides || op.Verb.Asks()
	}
	return jobs
}

func (s *Store) newJob(l *lane) *job {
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
	j.lane, j.decides = l, false
	j.ops, j.keys, j.places, j.results = j.ops[:0], j.keys[:0], j.places[:0], j.results[:0]
	return j
}

// wait waits for the job's error. If the job is not done, it is still the lane's.
func (j *job) wait(ctx context.Context) (done bool, err error) {
	for waiting := true; waiting; {
		if j.alarmAt.IsZero() || j.deadline.Before(j.alarmAt) {
			j.alarmAt = j.deadline
			j.timer.Reset(time.Until(j.deadline))
		}
		select {
		case err := <-j.done:
			return true, err
		case <-ctx.Done():
			waiting = false
		case <-j.alarm:
			j.alarmAt, waiting = time.Time{}, time.Now().Before(j.deadline)
		}
	}
	select {
	case err := <-j.done: // after a pause, both are ready
		return true, err
	default:
		j.left.Store(true)
		return false, errTimeout
	}
}

// abandon waits in the background for jobs whose caller has left, and undoes
// what nobody will use. Given the batch, whose request has ended, that is all
// of it. Without, the request went on and keeps its charges, but knows nothing
// of its slots.
func (s *Store) abandon(late []*job, ops []store.Op, results []strategy.Decision) {
	whole := ops != nil
	s.spawn(func() {
		for _, j := range late {
			// Callers that all leave early must not hide an outage.
			done, err := j.wait(context.Background())
			if !done {
				j.lane.timedOut(j)
				err = <-j.done
			}
			if err != nil {
				continue
			}
			for i, d := range j.results {
				if whole || takesSlot(j.ops[i]) {
					ops, results = append(ops, j.ops[i]), append(results, d)
				}
			}
		}
		s.undo(ops, results, time.Now().Add(s.timeout))
		for _, w := range s.watching() {
			w.Undone(ops)
		}
	})
}
