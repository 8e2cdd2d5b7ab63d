// Package work runs what a gate has allowed: it holds the request's slots, meters,
// open charges and deadline meanwhile, and finishes them afterwards.
package work

import (
	"context"
	"net/http"
	"time"

	"github.com/sluice/sluice/core/internal/charges"
	"github.com/sluice/sluice/core/internal/counters"
	"github.com/sluice/sluice/core/internal/finish"
)

// Work is what one allowed request holds. All of it is on the list of things to finish. The other
// fields are for the things that also take part in the work.
type Work struct {
	finish.List
	// Connection wraps the writer beneath the timeout's wrapper, and Pacing wraps it above. Either may
	// be nil.
	Connection, Pacing Wrapper

	counters *counters.Set
	bill     *charges.Bill
	timeout  Timeout
	monitors []Monitor
	response response // Only Serve uses the response, which is here to save an allocation.
}

// A Wrapper stands between a handler and its client.
type Wrapper interface {
	// Wrap returns the writer for the handler, and may change its request.
	Wrap(http.ResponseWriter, *http.Request) http.ResponseWriter
}

// A Monitor follows the work as it runs. It is the wrapper that is nearest to the handler.
type Monitor interface {
	Wrapper
	// Context returns the context for the work.
	Context(parent context.Context) context.Context
	// Stream says that the answer has begun with the status, and may go on for any time.
	Stream(status int)
}

// A Timeout is what happens when the work's deadline passes.
type Timeout interface {
	finish.Task
	// Err returns the cause with which the work's context ends.
	Err() error
	// Answer writes the response, while the handler may still be running.
	Answer(http.ResponseWriter, *http.Request)
}

// New returns work that times out at deadline. A zero deadline means no timeout.
func New(set *counters.Set, deadline time.Time) *Work {
	w := &Work{counters: set}
	w.Start(deadline)
	return w
}

// AddMonitor adds a monitor.
func (w *Work) AddMonitor(monitor Monitor) { w.monitors = append(w.monitors, monitor) }

// Done ends work whose caller gives the status, or 0. It does nothing if w is nil.
func (w *Work) Done(status int) {
	if w != nil {
		w.Answer(status)
		w.End(finish.Answered)
	}
}

// Bill returns the work's open charges, to add to.
func (w *Work) Bill() *charges.Bill {
	if w.bill == nil {
		w.bill = charges.NewBill(w.counters)
		w.AtStatus(w.bill)
	}
	return w.bill
}

// SetTimeout must be called for work that has a deadline.
func (w *Work) SetTimeout(t Timeout) {
	w.timeout = t
	w.AtEnd(t)
}

// Context returns the context for the work, which has its bill and its deadline. w may be nil.
func (w *Work) Context(parent context.Context) (context.Context, context.CancelFunc) {
	if w == nil {
		return parent, func() {}
	}
	ctx := parent
	for _, monitor := range w.monitors {
		ctx = monitor.Context(ctx)
	}
	if w.bill != nil {
		ctx = w.bill.Context(ctx)
	}
	if w.timeout != nil {
		return context.WithDeadlineCause(ctx, w.Deadline(), w.timeout.Err())
	}
	return ctx, func() {}
}

// Do runs f as the work, for which no error is 200 and an error is 500. It returns
// f's error, or the timeout's if the deadline has passed.
func (w *Work) Do(caller context.Context, f func(context.Context) error) (err error) {
	ctx, cancel := w.Context(caller)
	defer cancel()
	timedOut := w.run(caller, func() int {
		if err = f(ctx); err != nil {
			return http.StatusInternalServerError
		}
		return http.StatusOK
	})
	if timedOut != nil {
		return timedOut
	}
	return err
}

// run runs f as the work and ends it. It returns the timeout's error if the deadline has passed.
func (w *Work) run(caller context.Context, f func() (status int)) error {
	defer func() { // Only the first end counts.
		if caller.Err() != nil {
			w.End(finish.Left)
		}
		w.End(finish.Panicked)
	}()
	w.Answer(f())
	if w.End(endOf(caller)) == finish.TimedOut {
		return w.timeout.Err()
	}
	return nil
}

// endOf returns how work has ended, once its function has returned.
func endOf(caller context.Context) finish.End {
	if caller.Err() != nil {
		return finish.Left
	}
	return finish.Answered
}
