package redisstore

import (
	"context"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/core/store"
)

const (
	// minWireTimeout lets a call outlast its callers: a reply that is only late
	// keeps its connection, and tells what there is to undo.
	minWireTimeout = time.Second

	migrationPause = 2 * time.Millisecond
)

// A sender turns jobs into script calls and makes them, in one round trip. It
// belongs to one goroutine.
type sender struct {
	store  *Store
	calls  []*call // the first used are this round's
	used   int
	bySlot map[store.Digest]*call
}

func newSender(s *Store) *sender {
	return &sender{store: s, bySlot: map[store.Digest]*call{}}
}

// once is a command that go-redis must not retry: it may have run already.
type once struct{ *redis.StringCmd }

func (once) NoRetry() bool { return true }

// send fills in the jobs' results. It returns an error if the server answered
// none of them, or took longer than a request waits.
func (x *sender) send(jobs []*job) error {
	s := x.store
	calls := x.group(jobs)
	timeout := max(s.timeout, minWireTimeout)
	ctx, cancel := context.WithTimeout(s.ctx, timeout)
	defer cancel()
	client := s.client
	if c, ok := client.(*redis.Client); ok {
		client = c.WithTimeout(timeout) // by default, go-redis ignores ctx once it has a connection
	}

	start := time.Now()
	if err := s.router.prepare(ctx, jobs[0].keys[0]); err != nil || jobs[0].lane == s.router.unmapped {
		for _, c := range calls {
			c.err = err
		}
	} else {
		x.run(ctx, client, calls, "evalsha", script.sha)
		x.reload(ctx, client, calls)
	}
	took := time.Since(start)
	s.meter.observe(took, len(jobs))

	var failure error
	answered := false
	for _, c := range calls {
		if c.err != nil {
			c.err = fmt.Errorf("redisstore: %w", c.err)
			failure = c.err
		}
		answered = answered || c.err == nil || migrating(c.err)
	}
	switch {
	case !answered:
		return failure
	case took > s.timeout:
		return errTimeout
	}
	return nil
}

// group makes one call of the jobs, or one for each slot.
func (x *sender) group(jobs []*job) []*call {
	x.used = 0
	clear(x.bySlot)
	var c *call
	for _, j := range jobs {
		if x.store.router.bySlot {
			c = x.bySlot[j.ops[0].Key]
		}
		if c == nil {
			if x.used == len(x.calls) {
				x.calls = append(x.calls, new(call))
			}
			c = x.calls[x.used]
			c.jobs = c.jobs[:0]
			x.used++
			x.bySlot[j.ops[0].Key] = c
		}
		c.jobs = append(c.jobs, j)
	}
	return x.calls[:x.used]
}

func (x *sender) run(ctx context.Context, client redis.UniversalClient, calls []*call, command, script string) {
	for _, c := range calls {
		c.cmd = once{redis.NewStringCmd(ctx, c.arguments(command, script, x.store.lease)...)}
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
	x.run(ctx, client, calls[:1], "eval", script.source)
	x.run(ctx, client, calls[1:], "evalsha", script.sha)
	x.run(ctx, client, unscripted(calls[1:]), "eval", script.source)
}

func unscripted(calls []*call) (missed []*call) {
	for _, c := range calls {
		if c.err != nil && redis.HasErrorPrefix(c.err, "NOSCRIPT") {
			missed = append(missed, c)
		}
	}
	return missed
}

// migrating reports whether a call did not run because its keys lie on two
// nodes while their slot moves.
func migrating(err error) bool { return err != nil && redis.HasErrorPrefix(err, "TRYAGAIN") }

// finish hands the jobs of the last send back to their callers.
func (x *sender) finish() {
	for _, c := range x.calls[:x.used] {
		for _, j := range c.jobs {
			if !migrating(c.err) || time.Until(j.deadline) < 2*migrationPause || !x.retry(j) {
				j.done <- c.err
			}
		}
		clear(c.jobs)
	}
}

func (x *sender) retry(j *job) bool {
	return x.store.spawn(func() {
		time.Sleep(migrationPause)
		j.lane.resubmit(j)
	})
}
