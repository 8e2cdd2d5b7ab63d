package redisstore

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/strategy"
)

// An exchange is one batch on its way to the servers and back.
type exchange struct {
	store    *Store
	ops      []store.Op
	results  []strategy.Decision
	deadline deadline

	failure *store.Unanswered
	late    []*job // sent, and not answered in time; or failed, with a receipt to ask for
}

// exchange sends a batch and waits for its results until the deadline. The error
// is ctx's or a [*store.Unanswered].
func (s *Store) exchange(ctx context.Context, ops []store.Op, results []strategy.Decision, deadline deadline) error {
	x := exchange{store: s, ops: ops, results: results, deadline: deadline}
	jobs := make([]*job, 0, 4)
	for place := range ops {
		jobs = x.place(jobs, place, byServer)
	}
	x.run(ctx, jobs)
	if x.failure == nil {
		return nil
	}
	if err := ctx.Err(); err != nil {
		s.abandon(x.late, slices.Clone(ops), slices.Clone(results))
		clear(results)
		return err
	}
	if late := x.late; late != nil {
		x.failure.OnLate = func(f func(int, strategy.Decision, store.Fate)) { s.onLate(late, f) }
	}
	return x.failure
}

// place adds an op to the job that it belongs in, at the given grain or a finer one.
func (x *exchange) place(jobs []*job, place int, g grain) []*job {
	op := &x.ops[place]
	key := x.store.names.key(op)
	lane := x.store.router.lane(key)
	g = max(g, lane.grain())
	group := g.group(key)
	i := slices.IndexFunc(jobs, func(j *job) bool { return j.lane == lane && j.group == group })
	if i < 0 {
		i, jobs = len(jobs), append(jobs, x.store.newJob(lane, g, group))
	}
	jobs[i].add(op, key, place)
	return jobs
}

// run submits the jobs and waits for them. Those that turn out to span servers
// have not run, and go again in smaller parts.
func (x *exchange) run(ctx context.Context, jobs []*job) {
	s := x.store
	left := time.Until(x.deadline.at)
	if left < s.timeout/2 {
		left = time.Until(s.until(x.deadline))
	}
	if left <= 0 {
		for _, j := range jobs {
			x.fail(j, errTimeout, store.NotRun, true)
		}
		return
	}
	recoverable := store.IsRecoverable(ctx)
	for _, j := range jobs {
		j.deadline, j.hurried = x.deadline, left < s.timeout/2
		if recoverable {
			j.askForReceipt()
		}
		j.lane.submit(j)
	}
	var again []*job
	for _, j := range jobs {
		done, err := j.wait(ctx)
		if !done {
			x.giveUp(j, err)
			continue
		}
		if j.canInquire(err) {
			j.done <- err // for onLate, which inquires
			x.late = append(x.late, j)
			x.fail(j, err, store.Awaited, false)
			continue
		}
		if err == nil {
			for i, place := range j.places {
				x.results[place] = j.results[i]
			}
		} else if split, ok := errors.AsType[splitError](err); ok {
			for _, place := range j.places {
				again = x.place(again, place, split.grain)
			}
		} else {
			x.fail(j, err, fateOf(err), errors.Is(err, errOverloaded))
		}
		s.jobs.Put(j)
	}
	if again != nil {
		x.run(ctx, again)
	}
}

// giveUp drops a job that has not been sent, and keeps one that has among the late.
func (x *exchange) giveUp(j *job, err error) {
	fate := store.NotRun
	if !j.claim() {
		fate, x.late = store.Awaited, append(x.late, j)
	}
	x.fail(j, err, fate, !errors.Is(err, errTimeout) || !j.lane.timedOut(j))
}

func (x *exchange) fail(j *job, err error, fate store.Fate, busy bool) {
	if x.failure == nil {
		x.failure = &store.Unanswered{Busy: true, Fates: make([]store.Fate, len(x.ops))}
	}
	if x.failure.Busy {
		x.failure.Err, x.failure.Busy = err, busy
	}
	for _, place := range j.places {
		x.failure.Fates[place] = fate
	}
}

// onLate waits in the background for late jobs, and tells f of each op.
func (s *Store) onLate(late []*job, f func(int, strategy.Decision, store.Fate)) {
	for _, j := range late {
		if !s.spawn(func() { j.report(j.awaitLate(), f) }) {
			j.report(doubtError{errClosed}, f)
		}
	}
}

// awaitLate returns the final error of a late job.
func (j *job) awaitLate() error {
	err := <-j.done
	if j.canInquire(err) {
		return j.inquire(err)
	}
	return err
}

func (j *job) report(err error, f func(int, strategy.Decision, store.Fate)) {
	for i, place := range j.places {
		if err == nil {
			f(place, j.results[i], store.Awaited)
		} else {
			f(place, strategy.Decision{}, fateOf(err))
		}
	}
}

// abandon undoes, in the background, a batch whose caller has left.
func (s *Store) abandon(late []*job, ops []store.Op, results []strategy.Decision) {
	if late == nil && !slices.ContainsFunc(results, func(d strategy.Decision) bool { return d.Spent }) {
		return
	}
	s.spawn(func() {
		s.startWait(s.ctx)
		defer s.endWait()
		for _, j := range late {
			// Callers that all leave early must not hide an outage.
			done, err := j.wait(context.Background())
			if !done {
				j.lane.timedOut(j)
				err = <-j.done
			}
			j.report(err, func(i int, d strategy.Decision, fate store.Fate) {
				if fate == store.InDoubt && ops[i].Counter.Limit.Kind == strategy.Concurrency {
					d.Spent, d.Receipt = true, ops[i].Receipt // a release does no harm either way
				}
				results[i] = d
			})
		}
		defer s.endWait()
		s.undo(ops, results, s.startWait(s.ctx))
	})
}
