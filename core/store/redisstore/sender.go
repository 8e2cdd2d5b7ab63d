package redisstore

import (
	"context"
	"errors"
	"time"

	"github.com/redis/go-redis/v9"
)

// minWireTimeout lets a call outlast its callers: a reply that is only late
// keeps its connection, and leaves no doubt about what has run.
const minWireTimeout = 3 * time.Second

func (s *Store) wireTimeout() time.Duration { return max(s.timeout, minWireTimeout) }

// wire returns client and a context for one round trip, which the wire timeout bounds.
func (s *Store) wire(client redis.UniversalClient) (redis.UniversalClient, context.Context, context.CancelFunc) {
	// By default, go-redis ignores the context once it has a connection. A timeout
	// below zero says that the connections take no deadlines.
	if c, ok := client.(*redis.Client); ok && c.Options().ReadTimeout >= 0 && c.Options().WriteTimeout >= 0 {
		client = withTimeout(c, s.wireTimeout())
	}
	ctx, cancel := context.WithTimeout(s.ctx, s.wireTimeout())
	return client, ctx, cancel
}

// A sender turns jobs into script calls and makes them, in one round trip. It
// belongs to one goroutine.
type sender struct {
	lane    *lane
	calls   []*call // the first used are this round's
	used    int
	byGroup map[string]*call
}

func newSender(l *lane) *sender { return &sender{lane: l, byGroup: map[string]*call{}} }

// once is a command that go-redis must not retry: it may have run already.
type once struct{ *redis.StringCmd }

func (once) NoRetry() bool { return true }

// send fills in the jobs' results, and returns how long the server took. It
// returns an error if that answered none of them.
func (x *sender) send(jobs []*job) (took time.Duration, failure error) {
	l, calls := x.lane, x.group(jobs)
	client, ctx, cancel := l.store.wire(l.store.client)
	defer cancel()
	key := jobs[0].keys[0]
	err := l.store.router.prepare(ctx, key)
	switch {
	case err != nil:
	case l == l.store.router.unmapped:
		err = splitError{byTag} // each key now has a lane of its own
	default:
		to := target{client, key, single}
		if len(calls) > 1 {
			to.route = pipelined
		}
		trip := l.pool.enter(ctx, to)
		calls[0].input.onWrite = trip.written
		x.run(ctx, client, calls, "evalsha")
		x.reload(ctx, client, calls)
		took = trip.end(calls[0].err)
	}

	answered := false
	for _, c := range calls {
		if err != nil {
			c.err, c.input.written = err, false
		}
		if c.err != nil {
			c.err = x.explain(c)
			failure = c.err
		}
		_, split := errors.AsType[splitError](c.err)
		answered = answered || c.err == nil || split
	}
	if answered {
		return took, nil
	}
	return took, failure
}

// explain returns the error of a call that has failed, and learns from it.
func (x *sender) explain(c *call) error {
	if _, ok := errors.AsType[splitError](c.err); ok {
		return c.err
	}
	err := explain(c.err, c.input.written, c.jobs[0].grain)
	if split, ok := errors.AsType[splitError](err); ok && crossesSlots(c.err) {
		x.lane.learn(split.grain)
	}
	return err
}

// group makes one call of the jobs of each group. A job with a receipt has a call to itself.
func (x *sender) group(jobs []*job) []*call {
	x.used = 0
	clear(x.byGroup)
	var c *call
	for _, j := range jobs {
		if c == nil || c.jobs[0].callKey() != j.callKey() {
			c = x.byGroup[j.callKey()]
		}
		if c == nil {
			if x.used == len(x.calls) {
				x.calls = append(x.calls, new(call))
			}
			c = x.calls[x.used]
			c.jobs = c.jobs[:0]
			x.used++
			x.byGroup[j.callKey()] = c
		}
		c.jobs = append(c.jobs, j)
	}
	return x.calls[:x.used]
}

func (x *sender) run(ctx context.Context, client redis.UniversalClient, calls []*call, command string) {
	for _, c := range calls {
		c.cmd = once{redis.NewStringCmd(ctx, c.arguments(command, x.lane.store.lease)...)}
		c.cmd.SetFirstKeyPos(3)
	}
	// Each command holds its own error.
	if len(calls) == 1 {
		if err := client.Process(ctx, calls[0].cmd); err != nil {
			calls[0].cmd.SetErr(err)
		}
	} else {
		pipe := client.Pipeline()
		for _, c := range calls {
			_ = pipe.Process(ctx, c.cmd)
		}
		_, _ = pipe.Exec(ctx)
	}
	for _, c := range calls {
		if c.err = c.cmd.Err(); c.err == nil {
			c.err = c.decode(c.cmd.Val())
		}
	}
}

// reload sends again the calls that met a server without the script, and so
// did not run. The first carries the source, which usually serves the others.
func (x *sender) reload(ctx context.Context, client redis.UniversalClient, calls []*call) {
	if calls = unscripted(calls); len(calls) == 0 {
		return
	}
	x.run(ctx, client, calls[:1], "eval")
	x.run(ctx, client, calls[1:], "evalsha")
	x.run(ctx, client, unscripted(calls[1:]), "eval")
}

func unscripted(calls []*call) (missed []*call) {
	for _, c := range calls {
		if c.err != nil && redis.HasErrorPrefix(c.err, "NOSCRIPT") {
			missed = append(missed, c)
		}
	}
	return missed
}

// finish hands the jobs of the last send back to their callers.
func (x *sender) finish() {
	for _, c := range x.calls[:x.used] {
		for _, j := range c.jobs {
			j.done <- c.err
		}
		clear(c.jobs)
	}
}
