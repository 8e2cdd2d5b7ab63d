// Package bulk sizes tests that repeat their work many times.
//
// The race detector makes such a test about ten times slower, and learns little from
// the repeats. So `make test` runs the tests of a file that uses this package twice: with
// the detector at the small size, and without it at the full size.
package bulk

import "testing"

// Only leaves a test that has no small size to the run without the race detector.
func Only(t *testing.T) {
	if t.Helper(); race {
		t.Skip("it runs without the race detector")
	}
}

// Size returns small under the race detector, and otherwise full.
func Size[T any](full, small T) T {
	if race {
		return small
	}
	return full
}
