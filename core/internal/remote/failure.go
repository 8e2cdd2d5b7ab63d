package remote

import (
	"context"
	"errors"
	"time"

	"github.com/sluice/sluice/core/store/driver"
	"github.com/sluice/sluice/core/strategy"
)

// A Delivery is what has become of an operation that got no answer.
type Delivery uint8

// The states of delivery.
const (
	InDoubt Delivery = iota // it may have run, and nobody will ever know
	NotRun                  // it has not run, and never will
	Awaited                 // its answer may still come
)

// deliveryOf returns what has become of a call that has failed with err.
func deliveryOf(err error) Delivery {
	if _, split := errors.AsType[driver.ScopeError](err); split || errors.Is(err, driver.ErrNotSent) {
		return NotRun
	}
	return InDoubt
}

// Unanswered is an error that says what has become of a batch. After any other
// error, each operation without a result is in doubt.
type Unanswered struct {
	Err error
	// Busy says that the batch was held up in this process, and no server has failed.
	Busy bool
	// Deliveries has an entry for each operation, which counts if it has no result.
	Deliveries []Delivery
	// OnLate has f called once for each operation that is Awaited: with its index
	// and its result, or else with the verdict Unknown and its final delivery.
	// It may be called once, and is nil if none is awaited.
	OnLate func(f func(i int, d strategy.Decision, delivery Delivery))
}

func (e *Unanswered) Error() string { return e.Err.Error() }

func (e *Unanswered) Unwrap() error { return e.Err }

type sinceKey struct{}

// WithSince returns a context for a request that has waited for a store since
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
