package work

import (
	"context"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/core/internal/finish"
)

// Call runs f as the work of a call that is answered by returning, and returns the
// timeout's error if the deadline passes.
//
// To return on time, Call runs work with a deadline on another goroutine, and the work keeps what it
// holds until f returns. A panic on that goroutine is given to panicked while its stack is still
// available, and is raised again unless Call has returned.
func (w *Work) Call(caller context.Context, f func(context.Context) (status int), panicked func(cause any)) error {
	ctx, cancel := w.Context(caller)
	if w.timeout == nil {
		return w.run(caller, func() int { return f(ctx) })
	}
	var (
		done     = make(chan struct{})
		returned atomic.Bool
		err      error
		cause    any
	)
	go func() {
		defer close(done)
		defer cancel()
		defer func() {
			if cause = recover(); cause != nil {
				panicked(cause)
			}
		}()
		err = w.run(caller, func() int {
			defer returned.Store(true)
			return f(ctx)
		})
	}()
	timer := time.NewTimer(time.Until(w.Deadline()))
	defer timer.Stop()
	select {
	case <-done:
	case <-timer.C:
		if !returned.Load() {
			<-ctx.Done() // The context must end first, since the answer would cancel it for another cause.
			w.timeout.Finish(finish.Outcome{End: finish.TimedOut})
			return w.timeout.Err()
		}
		<-done
	}
	if cause != nil {
		panic(cause)
	}
	return err
}

// Stream tells the monitors that the answer has begun, and may go on for any time. w may be nil.
func (w *Work) Stream() {
	if w != nil {
		for _, monitor := range w.monitors {
			monitor.Stream(http.StatusOK)
		}
	}
}
