package work

import "context"

type onQueuedKey struct{}

// WithOnQueued returns a context under which a gate calls f each time that the request
// joins a queue. A caller that keeps requests in order can then send the next.
func WithOnQueued(ctx context.Context, f func()) context.Context {
	return context.WithValue(ctx, onQueuedKey{}, f)
}

// OnQueued returns the function given to [WithOnQueued], or one that does nothing.
func OnQueued(ctx context.Context) func() {
	if f, ok := ctx.Value(onQueuedKey{}).(func()); ok {
		return f
	}
	return func() {}
}

// A Stopwatch times a request's work, without its waits. Pauses may overlap.
type Stopwatch interface {
	Pause()
	Resume()
}

type stopwatchKey struct{}

// A timed links a context's stopwatch to the stopwatches of the enclosing gates.
type timed struct {
	Stopwatch
	outer *timed
}

// WithStopwatch returns a context under which [Pause] pauses s too.
func WithStopwatch(ctx context.Context, s Stopwatch) context.Context {
	outer, _ := ctx.Value(stopwatchKey{}).(*timed)
	return context.WithValue(ctx, stopwatchKey{}, &timed{s, outer})
}

// Pause pauses ctx's stopwatches, until the function that it returns is called.
func Pause(ctx context.Context) (resume func()) {
	first, _ := ctx.Value(stopwatchKey{}).(*timed)
	if first == nil {
		return func() {}
	}
	for t := first; t != nil; t = t.outer {
		t.Pause()
	}
	return func() {
		for t := first; t != nil; t = t.outer {
			t.Resume()
		}
	}
}
