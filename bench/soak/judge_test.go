package main

import (
	"fmt"
	"strings"
	"testing"
)

// healthy returns a history that warms up, has one spike, and sees the restart.
func healthy() history {
	h := history{before: sample{Goroutines: 3}, after: sample{Goroutines: 5, Calls: 1000, Errors: 7}}
	for i := range samples {
		h.loaded = append(h.loaded, sample{Heap: int64(min(i, 5)) << 20, Goroutines: 20, Calls: uint64(i)})
	}
	h.loaded[samples-2].Heap, h.loaded[samples-2].Goroutines = 1<<30, 1000
	return h
}

func TestHistory(t *testing.T) {
	if err := healthy().judge(); err != nil {
		t.Error(err)
	}
	drift := func(heap, goroutines int64) func(*history) {
		return func(h *history) {
			for i := range h.loaded {
				h.loaded[i].Heap += int64(i) * heap
				h.loaded[i].Goroutines += int64(i) * goroutines
			}
		}
	}
	for want, spoil := range map[string]func(*history){
		"heap grew":       drift(100_000, 0),
		"goroutines grew": drift(0, 2),
		"left at rest":    func(h *history) { h.after.Goroutines = 20 },
		"slots are held":  func(h *history) { h.after.Slots = 1 },
		"did not notice":  func(h *history) { h.after.Errors = 0 },
		"did not go back": func(h *history) { h.after.Degraded = true },
	} {
		h := healthy()
		spoil(&h)
		if err := h.judge(); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestTally(t *testing.T) {
	for got, good := range map[tally]bool{
		{allowed: 9, refused: 1}:           true,
		{allowed: 9, refused: 1, other: 1}: false,
		{allowed: 9, refused: 1, lost: 1}:  false,
		{allowed: 9}:                       false,
		{refused: 9}:                       false,
	} {
		if err := got.judge(); (err == nil) != good {
			t.Errorf("%+v: %v", got, err)
		}
	}
}
