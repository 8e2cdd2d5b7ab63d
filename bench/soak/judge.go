package main

import (
	"errors"
	"fmt"
	"slices"
)

// A tally counts what wrk got.
type tally struct{ allowed, refused, other, lost int }

func (t tally) judge() error {
	switch {
	case t.other > 0 || t.lost > 0:
		return fmt.Errorf("%d answers were neither 200 nor 429, and %d requests got none in time", t.other, t.lost)
	case t.allowed == 0 || t.refused == 0:
		return fmt.Errorf("%d requests were allowed and %d refused, but the load has both kinds", t.allowed, t.refused)
	}
	return nil
}

// A history is one replica's samples.
type history struct {
	before, after sample   // at rest
	loaded        []sample // evenly spaced; Redis restarts after the first half
}

// The room for noise. Under load, a request in flight has goroutines of its own.
const (
	heapSlack      = 1 << 20 // and a tenth
	goroutineSlack = connections
	restingSlack   = 8
)

// judge compares the quarter of the run before the restart with the last one.
// The first quarter is for warming up, and the third for recovering.
func (h history) judge() error {
	n := len(h.loaded)
	early, late := h.loaded[n/4:n/2], h.loaded[n-n/4:]
	var errs []error
	fail := func(format string, args ...any) { errs = append(errs, fmt.Errorf(format, args...)) }

	heap, goroutines := func(s sample) int64 { return s.Heap }, func(s sample) int64 { return s.Goroutines }
	if from, to := median(early, heap), median(late, heap); to > from+from/10+heapSlack {
		fail("the heap grew from %d to %d bytes", from, to)
	}
	if from, to := median(early, goroutines), median(late, goroutines); to > from+goroutineSlack {
		fail("the goroutines grew from %d to %d", from, to)
	}
	if h.after.Goroutines > h.before.Goroutines+restingSlack {
		fail("%d goroutines are left at rest, from %d", h.after.Goroutines, h.before.Goroutines)
	}
	if h.after.Slots != 0 {
		fail("%d slots are held at rest", h.after.Slots)
	}
	if h.after.Errors == early[len(early)-1].Errors {
		fail("it did not notice the restart, so that was not tested")
	}
	if h.after.Degraded || h.after.Calls == late[0].Calls {
		fail("it did not go back to Redis")
	}
	return errors.Join(errs...)
}

func median(samples []sample, of func(sample) int64) int64 {
	var values []int64
	for _, s := range samples {
		values = append(values, of(s))
	}
	slices.Sort(values)
	return values[len(values)/2]
}
