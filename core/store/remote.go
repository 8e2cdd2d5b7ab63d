package store

import (
	"context"
	"time"

	"github.com/sluice/sluice/core/strategy"
)

// A Remote is a store across a network, whose work goes on after Apply has
// returned. Limiters spare it a flood by repeating a refusal for up to 100 ms,
// and it writes back in the background what they decided while it failed.
type Remote interface {
	Store
	// Reaches reports whether op's server is thought to be well. It does not block.
	Reaches(op *Op) bool
	// Watch makes w the store's watcher, unless it has one, and returns the one
	// that it has. All the limiters on a store share that.
	Watch(w Watcher) Watcher
	// Wake has the store call its watcher's WriteBack, soon and until nothing is left.
	Wake()
}

type sinceKey struct{}

// WithSince returns a context for a request that has waited for a [Remote] since
// start, and so has only the rest of its timeout.
func WithSince(ctx context.Context, start time.Time) context.Context {
	return context.WithValue(ctx, sinceKey{}, start)
}

// Since returns the time given to [WithSince], or else the present.
func Since(ctx context.Context) time.Time {
	if start, ok := ctx.Value(sinceKey{}).(time.Time); ok {
		return start
	}
	return time.Now()
}

type recoverableKey struct{}

// WithRecovery returns a context for a batch that holds too much to be left in doubt.
// If its answer is lost, a store that can find out whether it has run gives the fate
// [Awaited], and reports the truth through [Unanswered.OnLate].
func WithRecovery(ctx context.Context) context.Context {
	return context.WithValue(ctx, recoverableKey{}, true)
}

// IsRecoverable reports whether ctx comes from [WithRecovery].
func IsRecoverable(ctx context.Context) bool { return ctx.Value(recoverableKey{}) != nil }

// A Watcher is the limiters' side of a [Remote]'s background work. It is safe
// for concurrent use.
type Watcher interface {
	// Undone says that the store has sent refunds of its own, for a batch that it
	// had to split or whose caller had left. results and err are as from Apply.
	Undone(refunds []Op, results []strategy.Decision, err error)
	// WriteBack applies what the store has missed, as far as the store reaches
	// its servers, and reports whether any is left.
	WriteBack(ctx context.Context) (left bool)
	// Closing gives back the quota that has been drawn ahead, before the last WriteBack.
	Closing()
	// Unwritten describes what is still to be written back.
	Unwritten() Unwritten
}

// Unwritten is what a [Watcher] has decided and the store is not known to have.
type Unwritten struct {
	Keys int   // The number of keys that the rest concerns, counting a key once for each rule.
	Cost int64 // The sum of the charges.
	Bans int   // The number of bans and pauses.
	// Others is the number of refunds, resets and changes to slots.
	Others int
	// InDoubt is the running total that [Stats] has.
	InDoubt uint64
}

// A Fate is what has become of an operation that got no answer.
type Fate uint8

// The fates.
const (
	InDoubt Fate = iota // it may have run, and nobody will ever know
	NotRun              // it has not run, and never will
	Awaited             // its answer may still come
)

// Unanswered is an error that says what has become of a batch. After any other
// error, each operation without a result is in doubt.
type Unanswered struct {
	Err error
	// Busy says that the batch was held up in this process, and no server has failed.
	Busy bool
	// Fates has an entry for each operation, which counts if it has no result.
	Fates []Fate
	// OnLate has f called once for each operation that is Awaited: with its index
	// and its result, or else with the verdict Unknown and its final fate.
	// It may be called once, and is nil if none is awaited.
	OnLate func(f func(i int, d strategy.Decision, fate Fate))
}

func (e *Unanswered) Error() string { return e.Err.Error() }

func (e *Unanswered) Unwrap() error { return e.Err }
