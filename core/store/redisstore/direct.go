package redisstore

import (
	"context"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"
)

// Handing a call to a worker and back wakes other threads, which costs a lone
// caller a third of its CPU time. So while a lane is calm, a caller makes its own
// call, and go-redis keeps the deadline. But go-redis does not hear a context's
// cancellation, and loses a late reply. Wherever that could matter, a worker calls.
const (
	calmCalls = 16               // in a row, each of one job, make a lane calm
	quickCall = time.Millisecond // if none takes longer
)

// directClient returns client if callers may use it themselves, and otherwise nil.
func directClient(client redis.UniversalClient, timeout time.Duration) *redis.Client {
	c, ok := client.(*redis.Client)
	if !ok || timeout > defaultTimeout { // too long to be deaf to a cancellation
		return nil
	}
	// The application's own functions may wait for anything, and its
	// connections, with a negative timeout, have no deadlines.
	o := c.Options()
	if o.OnConnect != nil || o.Limiter != nil || o.ReadTimeout < 0 || o.WriteTimeout < 0 ||
		o.CredentialsProvider != nil || o.CredentialsProviderContext != nil || o.StreamingCredentialsProvider != nil {
		return nil
	}
	return c
}

// A directLine is what a lane lends to a caller who makes its own call.
type directLine struct {
	*sender
	client   *redis.Client // a copy that heeds ctx
	ctx      context.Context
	cancel   context.CancelFunc
	deadline time.Time
}

// limitTo makes the next call end by the deadline. Calls that follow each other
// closely share a client and a context, and so may end 1% of a Timeout sooner.
func (d *directLine) limitTo(deadline time.Time) {
	s := d.store
	if early := deadline.Sub(d.deadline); 0 <= early && early < s.timeout/100 {
		return
	}
	if d.cancel != nil {
		d.cancel()
	}
	d.deadline, d.client = deadline, s.direct.WithTimeout(minWireTimeout)
	d.client.Options().ContextTimeoutEnabled = true // the copy has options of its own
	d.ctx, d.cancel = context.WithDeadline(s.ctx, deadline)
}

// callDirect does j on this goroutine if it may, and reports whether it did.
func (l *lane) callDirect(ctx context.Context, j *job) bool {
	if l.store.direct == nil || j.undoes || slices.ContainsFunc(j.ops, takesSlot) {
		return false
	}
	if deadline, ok := ctx.Deadline(); ok && deadline.Before(j.deadline) {
		return false
	}
	d := l.lend(j)
	if d == nil {
		return false
	}
	d.limitTo(j.deadline)
	err := d.sendWith(d.ctx, d.client, []*job{j})
	if err != nil && !time.Now().Before(d.deadline) {
		l.timedOut(j)
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	l.record(d.sender, err, j.ops[0].Key)
	d.finish()
	l.direct = d
	return true
}

// lend returns the direct line for j, if the lane is calm and no call is out.
func (l *lane) lend(j *job) (d *directLine) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.calm == calmCalls && l.crew.idle == l.crew.size && !l.probing && l.store.ctx.Err() == nil {
		d, l.direct, j.replies = l.direct, nil, l.replies
	}
	return d
}
