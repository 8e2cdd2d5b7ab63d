package tally

import (
	"math"
	"slices"
	"sync/atomic"

	"github.com/sluice/sluice/core/store"
)

// MaxBounds is the most bounds that a histogram has.
const MaxBounds = 9

// Bounds are the upper bounds of a histogram's buckets, in order.
type Bounds []float64

// A Histogram counts observations by size. The zero value is ready, and must
// always be given the same bounds.
type Histogram struct {
	counts [MaxBounds + 1]atomic.Uint64
	sum    atomic.Uint64 // This holds the bits of a float64.
}

// Add counts an observation.
func (h *Histogram) Add(bounds Bounds, v float64) {
	i, _ := slices.BinarySearch(bounds, v)
	h.counts[i].Add(1)
	for {
		old := h.sum.Load()
		if h.sum.CompareAndSwap(old, math.Float64bits(math.Float64frombits(old)+v)) {
			return
		}
	}
}

// Load returns the counts so far.
func (h *Histogram) Load(bounds Bounds) store.Histogram {
	out := store.Histogram{Sum: math.Float64frombits(h.sum.Load()), Buckets: make(map[float64]uint64, len(bounds))}
	for i, bound := range bounds {
		out.Count += h.counts[i].Load()
		out.Buckets[bound] = out.Count
	}
	out.Count += h.counts[len(bounds)].Load()
	return out
}
