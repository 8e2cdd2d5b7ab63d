package remote

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/store/driver"
	"github.com/sluice/sluice/core/strategy"
)

// An exchange is one batch on its way to the servers and back.
type exchange struct {
	store    *Store
	ops      []store.Op
	results  []strategy.Decision
	deadline deadline

	failure *Unanswered
	late    []*job // sent, and not answered in time; or failed, with a receipt to ask for
}

// exchange sends a batch and waits for its results until the deadline. The error
// is ctx's or a [*Unanswered].
func (s *Store) exchange(ctx context.Context, ops []store.Op, results []strategy.Decision, deadline deadline) error {
	x := exchange{store: s, ops: ops, results: results, deadline: deadline}
	jobs := make([]*job, 0, 4)
	for place := range ops {
		jobs = x.place(jobs, place, driver.ScopeShard)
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
		x.failure.OnLate = func(f func(int, strategy.Decision, Delivery)) { s.onLate(late, f) }
	}
	return x.failure
}

// place adds an op to the job that it belongs in, at the given scope or a narrower one.
func (x *exchange) place(jobs []*job, place int, scope driver.Scope) []*job {
	op := &x.ops[place]
	key := x.store.key(op)
	q := x.store.queueOf(key)
	scope = max(scope, q.scope())
	i := slices.IndexFunc(jobs, func(j *job) bool { return j.queue == q && j.group == groupOf(scope, op) })
	if i < 0 {
		i, jobs = len(jobs), append(jobs, x.store.newJob(q, scope, op))
	}
	jobs[i].add(op, key, place)
	return jobs
}

// run submits the jobs and waits for them. Those that turn out to span servers
// have not run, and go again in smaller parts.
func (x *exchange) run(ctx context.Context, jobs []*job) {
	s := x.store
	left := time.Until(x.deadline.at)
	if left < s.Timeout/2 {
		left = time.Until(s.until(x.deadline))
	}
	if left <= 0 {
		for _, j := range jobs {
			x.fail(j, s.errTimeout, NotRun, true)
		}
		return
	}
	needsReceipt := ctx.Value(receiptKey{}) != nil
	for _, j := range jobs {
		j.deadline, j.hurried = x.deadline, left < s.Timeout/2
		if needsReceipt {
			j.askForReceipt()
		}
		j.queue.submit(j)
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
			x.fail(j, err, Awaited, false)
			continue
		}
		if err == nil {
			for i, place := range j.places {
				x.results[place] = j.results[i]
			}
		} else if split, ok := errors.AsType[driver.ScopeError](err); ok {
			for _, place := range j.places {
				again = x.place(again, place, split.Scope)
			}
		} else {
			x.fail(j, err, deliveryOf(err), errors.Is(err, s.errOverloaded))
		}
		s.jobs.Put(j)
	}
	if again != nil {
		x.run(ctx, again)
	}
}

// giveUp drops a job that has not been sent, and keeps one that has among the late.
func (x *exchange) giveUp(j *job, err error) {
	delivery := NotRun
	if !j.claim() {
		delivery, x.late = Awaited, append(x.late, j)
	}
	x.fail(j, err, delivery, !errors.Is(err, x.store.errTimeout) || !j.queue.timedOut(j))
}

func (x *exchange) fail(j *job, err error, delivery Delivery, busy bool) {
	if x.failure == nil {
		x.failure = &Unanswered{Busy: true, Deliveries: make([]Delivery, len(x.ops))}
	}
	if x.failure.Busy {
		x.failure.Err, x.failure.Busy = err, busy
	}
	for _, place := range j.places {
		x.failure.Deliveries[place] = delivery
	}
}

// onLate waits in the background for late jobs, and tells f of each op.
func (s *Store) onLate(late []*job, f func(int, strategy.Decision, Delivery)) {
	for _, j := range late {
		if !s.spawn(func() { j.report(j.awaitLate(), f) }) {
			j.report(context.Canceled, f) // that leaves it in doubt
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

func (j *job) report(err error, f func(int, strategy.Decision, Delivery)) {
	for i, place := range j.places {
		if err == nil {
			f(place, j.results[i], Awaited)
		} else {
			f(place, strategy.Decision{}, deliveryOf(err))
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
				j.queue.timedOut(j)
				err = <-j.done
			}
			j.report(err, func(i int, d strategy.Decision, delivery Delivery) {
				if delivery == InDoubt && ops[i].Counter.Limit.Kind == strategy.Concurrency {
					d.Spent, d.Receipt = true, ops[i].Receipt // a release does no harm either way
				}
				results[i] = d
			})
		}
		defer s.endWait()
		s.undo(ops, results, s.startWait(s.ctx))
	})
}
