package work

import (
	"context"
	"errors"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/core/internal/finish"
	"github.com/sluice/sluice/core/internal/pace"
)

// Call runs f as the work of a call that is answered by returning, and returns the
// timeout's error if the deadline passes.
//
// To do so on time, work with a deadline runs on another goroutine, and keeps what it holds
// until f returns. A panic there is given to panicked, while its stack is still to be had,
// and is raised again unless Call has returned.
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
			<-ctx.Done() // first, since the answer would cancel it for another cause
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

// The rest of these methods may be called on nil, which is work that holds nothing.

func (w *Work) meter(upload bool) *pace.Meter {
	switch {
	case w == nil:
		return nil
	case upload:
		return w.up
	}
	return w.down
}

// Paces reports whether the work has a meter for what it receives, or for what it sends.
func (w *Work) Paces(upload bool) bool { return w.meter(upload) != nil }

var errNoSize = errors.New("sluice: a Bandwidth rule applies, and the message's size is not known")

// Pace waits until a message may pass that meter. Its size is negative if that is not known.
func (w *Work) Pace(ctx context.Context, upload bool, size int64) error {
	switch meter := w.meter(upload); {
	case meter == nil:
		return nil
	case size < 0:
		return errNoSize
	default:
		return meter.Pay(ctx, int(size))
	}
}

// Stream tells the watchers that the answer has begun, and may go on for any time.
func (w *Work) Stream() {
	if w != nil {
		for _, watcher := range w.watchers {
			watcher.Stream(http.StatusOK)
		}
	}
}
