// Package onwait lets a caller of a gate hear that its request has taken a place
// in a line. One that keeps requests in order can then send the next.
package onwait

import "context"

type key struct{}

// With returns a context under which a gate calls f, once for each line.
func With(ctx context.Context, f func()) context.Context { return context.WithValue(ctx, key{}, f) }

// From returns ctx's function, or one that does nothing.
func From(ctx context.Context) func() {
	if f, ok := ctx.Value(key{}).(func()); ok {
		return f
	}
	return func() {}
}
