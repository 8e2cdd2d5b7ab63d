package remote

import (
	"context"
	"errors"
	"time"

	"github.com/sluice/sluice/core/store/driver"
)

// contextReuse is how long a worker keeps using one context for its round trips.
const contextReuse = 10 * time.Millisecond

// A sharedContext serves round trips that start close together, since a context
// with a deadline takes a timer and four allocations. Its zero value is ready.
type sharedContext struct {
	ctx    context.Context
	cancel context.CancelFunc
	made   time.Time
}

// at returns the context for a round trip that starts now, when the last one is over.
func (c *sharedContext) at(now time.Time, s *Store) context.Context {
	if c.ctx == nil || now.Sub(c.made) > contextReuse {
		c.release()
		c.ctx, c.cancel = context.WithTimeout(s.ctx, CallTimeout(s.Timeout)+contextReuse)
		c.made = now
	}
	return c.ctx
}

func (c *sharedContext) release() {
	if c.cancel != nil {
		c.cancel()
	}
}

// A sender turns a queue's jobs into calls and makes them, usually in one round trip.
// It belongs to one goroutine.
type sender struct {
	queue   *queue
	calls   []*call
	used    []*driver.Call // of the first calls
	byGroup map[group]*call
}

func newSender(q *queue) *sender { return &sender{queue: q, byGroup: map[group]*call{}} }

// send sets the jobs' results or errors, and returns how long the server took. It
// returns an error if that answered none of them.
func (x *sender) send(jobs ...*job) (took time.Duration, failure error) {
	ctx, cancel := x.queue.store.callContext()
	defer cancel()
	return x.sendIn(ctx, time.Now(), jobs)
}

// sendIn is send with the caller's context for the round trip, and its reading of the clock.
func (x *sender) sendIn(ctx context.Context, start time.Time, jobs []*job) (took time.Duration, failure error) {
	s := x.queue.store
	if server := x.queue.server(); server != nil {
		server.send(ctx, x, jobs, start)
	} else {
		x.exec(ctx, jobs, nil, false)
	}
	took = time.Since(start)

	answered := false
	for _, j := range jobs {
		split, isSplit := errors.AsType[driver.ScopeError](j.err)
		if split.Lasting {
			x.queue.narrow(split.Scope)
		}
		if j.err == nil || isSplit {
			answered = true
		} else {
			j.err = s.named(j.err)
			failure = j.err
		}
	}
	if answered {
		return took, nil
	}
	return took, failure
}

// exec makes the jobs' calls, in the given epoch or in none.
func (x *sender) exec(ctx context.Context, jobs []*job, e *epoch, begin bool) {
	s := x.queue.store
	calls, sent := x.group(jobs), s.seen.clock.Load()
	for _, c := range calls {
		c.sent, c.epoch, c.Begin = sent, e, begin
		if e != nil {
			c.Epoch = e.ID
		}
	}
	s.driver.Exec(ctx, x.queue.shard, x.used)
	for _, c := range calls {
		if c.Err == nil {
			c.takeResults(s)
		}
		for _, j := range c.jobs {
			j.err, j.epoch = c.Err, e
		}
	}
}

// group makes one call of the jobs of each group.
func (x *sender) group(jobs []*job) []*call {
	x.used = x.used[:0]
	clear(x.byGroup)
	var c *call
	for _, j := range jobs {
		if c == nil || c.jobs[0].callGroup() != j.callGroup() {
			c = x.byGroup[j.callGroup()]
		}
		if c == nil {
			if len(x.used) == len(x.calls) {
				x.calls = append(x.calls, new(call))
			}
			c = x.calls[len(x.used)]
			c.reset()
			x.used, x.byGroup[j.callGroup()] = append(x.used, &c.Call), c
		}
		c.add(j)
	}
	return x.calls[:len(x.used)]
}

// valueBefore returns what the key of j's operation i held before the last exec, which must have answered j.
func (x *sender) valueBefore(j *job, i int) string {
	c := x.byGroup[j.callGroup()]
	return c.Values[c.places[IDOf(&j.ops[i])]]
}
