package redisstore

import (
	"sort"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/core/store"
)

const histogramSize = 9

var (
	latencyBounds = [histogramSize]float64{0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.05, 0.2, 1}
	batchBounds   = [histogramSize]float64{1, 2, 4, 8, 16, 32, 64, 128, 256}
)

// A meter keeps the figures that Stats reports.
type meter struct {
	down   atomic.Int64 // lanes
	errors atomic.Uint64

	mu             sync.Mutex
	latency, batch histogram
}

type histogram struct {
	counts [histogramSize + 1]uint64
	sum    float64
}

func (m *meter) observe(latency time.Duration, jobs int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.latency.add(&latencyBounds, latency.Seconds())
	m.batch.add(&batchBounds, float64(jobs))
}

func (m *meter) stats() store.Stats {
	m.mu.Lock()
	defer m.mu.Unlock()
	return store.Stats{
		Degraded:  m.down.Load() > 0,
		Errors:    m.errors.Load(),
		Latency:   m.latency.export(&latencyBounds),
		BatchSize: m.batch.export(&batchBounds),
	}
}

func (h *histogram) add(bounds *[histogramSize]float64, v float64) {
	h.counts[sort.SearchFloat64s(bounds[:], v)]++
	h.sum += v
}

func (h *histogram) export(bounds *[histogramSize]float64) store.Histogram {
	out := store.Histogram{Sum: h.sum, Buckets: make(map[float64]uint64, histogramSize)}
	for i, n := range h.counts {
		if out.Count += n; i < histogramSize {
			out.Buckets[bounds[i]] = out.Count
		}
	}
	return out
}
