// Package pace slows request and response bodies to a rate of bytes.
package pace

import (
	"context"
	"sync"
	"time"

	"github.com/sluice/sluice/core/internal/counters"
	"github.com/sluice/sluice/core/internal/finish"
	"github.com/sluice/sluice/core/internal/limits"
	"github.com/sluice/sluice/core/internal/work"
	"github.com/sluice/sluice/core/strategy"
)

const (
	minBlock = 4 << 10
	longWait = 250 * time.Millisecond
	// blockTime caps how much of its rate a stream reserves at once. A stream then makes about ten
	// calls to the store a second.
	blockTime = 100 * time.Millisecond
)

// A Meter pays for one stream's bytes in blocks. Blocks start small, so that a
// short body holds little of a rate that others share, and shrink again when
// many streams make each wait long.
type Meter struct {
	counters *counters.Set
	batch    counters.Batch
	// refusals has a function for each item of the batch.
	refusals []func(*counters.Item) error
	maxBlock int64

	mu            sync.Mutex
	credit, block int64
}

// newMeter returns a meter with no limits.
func newMeter(set *counters.Set) *Meter { return &Meter{counters: set, maxBlock: strategy.MaxCount} }

// add makes the stream also pay the item's counter, whose limit has the given terms. If the counter
// refuses, for example under a ban, refusal gives the stream's error.
func (m *Meter) add(it *counters.Item, terms limits.Terms, refusal func(*counters.Item) error) {
	m.batch.Items = append(m.batch.Items, it.Then(strategy.Op{Span: strategy.MaxSpan}))
	m.refusals = append(m.refusals, refusal)
	m.maxBlock = min(m.maxBlock, terms.AmountIn(blockTime))
}

// reserve reserves n bytes as the meter's credit, and returns how long it is until they may pass.
// While the key is paused, it reserves nothing and returns how long it is until the meter may ask
// again.
func (m *Meter) reserve(ctx context.Context, n int64) (wait time.Duration, _ error) {
	m.setCost(n)
	if err := m.counters.Apply(ctx, &m.batch); err != nil {
		return 0, err
	}
	for i, it := range m.batch.Items {
		switch it.Result.Verdict {
		case strategy.Allowed:
		case strategy.Paused:
			n = 0
		default:
			return 0, m.refusals[i](it)
		}
		wait = max(wait, it.Wait())
	}
	m.credit = n
	return wait, nil
}

func (m *Meter) setCost(n int64) {
	for _, it := range m.batch.Items {
		it.Cost = n
	}
}

// take waits until some of want bytes may pass, and returns how many. It calls
// pause before each wait.
func (m *Meter) take(ctx context.Context, want int, pause func(time.Duration)) (int, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for m.credit == 0 {
		if m.block == 0 {
			m.block = max(int64(want), minBlock)
		}
		size := min(m.block, m.maxBlock)
		wait, err := m.reserve(ctx, size)
		if err != nil {
			return 0, err
		}
		m.block = size * 4
		if wait > longWait {
			m.block = max(size/2, minBlock)
		} else if wait > longWait/2 {
			m.block = size
		}
		if wait > 0 {
			pause(wait)
			if err := sleep(ctx, wait); err != nil {
				m.refund()
				return 0, err
			}
		}
	}
	n := min(int64(want), m.credit)
	m.credit -= n
	return int(n), nil
}

func sleep(ctx context.Context, d time.Duration) error {
	defer work.Pause(ctx)()
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// pay waits until n bytes may pass, for a message that cannot be sent in parts.
func (m *Meter) pay(ctx context.Context, n int) error {
	for n > 0 {
		paid, err := m.take(ctx, n, func(time.Duration) {})
		if err != nil {
			return err
		}
		n -= paid
	}
	return nil
}

// Finish implements [finish.Task]. It gives back what was reserved and not used,
// unless the stream is still being read by a goroutine that outlives its handler.
func (m *Meter) Finish(finish.Outcome) {
	if m.mu.TryLock() {
		defer m.mu.Unlock()
		m.refund()
	}
}

func (m *Meter) refund() {
	if m.credit > 0 {
		m.setCost(m.credit)
		m.counters.GiveBack(m.batch.Items)
		m.credit = 0
	}
}
