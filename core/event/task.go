package event

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/internal/work"
)

// noticeGrace is how long a client that is slow to read a timeout's notice can put off the end of the
// handler's context.
const noticeGrace = time.Second

// A task takes one event through its guard.
type task struct {
	guard   *Guard
	event   Event
	handler Handler

	// ready is closed when the previous event lets this event go on. It is nil for the first event.
	ready <-chan struct{}
	// yield lets the next event go on.
	yield func()
	// yields is set if the next event may go on before this event's handler has returned.
	yields bool

	started bool
	// deadline is the handler's deadline. It is zero without a Timeout.
	deadline time.Time
	telling  atomic.Bool
	told     chan struct{}
}

func (t *task) run() (err error) {
	g := t.guard
	defer t.yield()
	defer g.leave()
	defer g.sockets.panics.catch(t.event.Name, &err)

	if t.ready != nil {
		select {
		case <-t.ready:
		case <-g.ctx.Done():
		}
	}
	if g.isShut() {
		return ErrClosed
	}
	request := g.client
	request.Event = t.event.Name
	request.Size = int64(t.event.Size)
	ctx := g.ctx
	if t.yields {
		ctx = work.WithOnQueued(ctx, t.yield)
	}
	err = g.sockets.config.Events.Do(ctx, &request, t.handle)
	refused, ok := errors.AsType[*core.RefusedError](err)
	switch {
	case !t.started && !ok:
		return ErrClosed
	case !t.started, ok && t.overdue() && !g.isShut():
		t.tell(refused)
	}
	return err
}

// overdue reports whether the event's own deadline has passed. This distinguishes the event's timeout
// from a refusal that its handler got from another gate and returned.
func (t *task) overdue() bool { return !t.deadline.IsZero() && !time.Now().Before(t.deadline) }

// tell refuses the event, once. A second call waits for the first.
func (t *task) tell(refused *core.RefusedError) {
	if t.telling.Swap(true) {
		<-t.told
		return
	}
	defer close(t.told)
	t.guard.refuse(&t.event, refused)
}

// handle runs the handler of an event that has been allowed. At a Timeout the
// handler's context ends only when the client has been told, so that whatever
// the handler then sends comes after the notice.
func (t *task) handle(timed context.Context) error {
	t.started = true
	if t.yields {
		t.yield()
	}
	t.deadline, _ = timed.Deadline()
	if t.deadline.IsZero() {
		return t.handler(timed)
	}
	ctx, cancel := context.WithCancelCause(context.WithoutCancel(timed))
	defer cancel(nil)
	stop := context.AfterFunc(timed, func() {
		end := func() { cancel(context.Cause(timed)) }
		defer end()
		if refused, ok := errors.AsType[*core.RefusedError](context.Cause(timed)); ok {
			defer time.AfterFunc(noticeGrace, end).Stop()
			t.tell(refused)
		}
	})
	defer stop()
	return t.handler(lagging{ctx, timed})
}

// A lagging context ends some time after another context, and has the other's deadline and error.
type lagging struct {
	context.Context
	ahead context.Context
}

func (c lagging) Deadline() (time.Time, bool) { return c.ahead.Deadline() }

func (c lagging) Err() error {
	err := c.Context.Err()
	if err != nil && c.ahead.Err() != nil {
		return c.ahead.Err()
	}
	return err
}
