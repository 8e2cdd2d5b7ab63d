package remote

import (
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/core/internal/tally"
	"github.com/sluice/sluice/core/store"
)

var (
	latencyBounds = tally.Bounds{0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.05, 0.2, 1}
	batchBounds   = tally.Bounds{1, 2, 4, 8, 16, 32, 64, 128, 256}
)

// metrics are the figures that Stats reports.
type metrics struct {
	down           atomic.Int64 // queues
	errors, losses atomic.Uint64
	latency, batch tally.Histogram
}

func (m *metrics) observe(latency time.Duration, jobs int) {
	m.latency.Add(latencyBounds, latency.Seconds())
	m.batch.Add(batchBounds, float64(jobs))
}

func (m *metrics) stats() store.Stats {
	return store.Stats{
		Degraded:  m.down.Load() > 0,
		Errors:    m.errors.Load(),
		Losses:    m.losses.Load(),
		Latency:   m.latency.Load(latencyBounds),
		BatchSize: m.batch.Load(batchBounds),
	}
}
