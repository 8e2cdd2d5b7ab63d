// Package pace slows request and response bodies to a rate of bytes.
package pace

import (
	"context"
	"sync"
	"time"
)

const (
	minBlock = 4 << 10
	longWait = 250 * time.Millisecond
)

// A Meter pays for one stream's bytes in blocks. Blocks start small, so that a
// short body holds little of a rate that others share, and shrink again when
// many streams make each wait long.
type Meter struct {
	// MaxBlock is the most to reserve at once.
	MaxBlock int64
	// Reserve reserves n bytes, and returns how long until they may pass.
	Reserve func(ctx context.Context, n int64) (time.Duration, error)
	// Refund gives back n bytes of the last reservation.
	Refund func(n int64)

	mu            sync.Mutex
	credit, block int64
}

// take waits until some of want bytes may pass, and returns how many. It calls
// pause before each wait.
func (m *Meter) take(ctx context.Context, want int, pause func(time.Duration)) (int, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.credit == 0 {
		if m.block == 0 {
			m.block = max(int64(want), minBlock)
		}
		size := min(m.block, m.MaxBlock)
		wait, err := m.Reserve(ctx, size)
		if err != nil {
			return 0, err
		}
		m.credit, m.block = size, size*4
		if wait > longWait {
			m.block = max(size/2, minBlock)
		} else if wait > longWait/2 {
			m.block = size
		}
		if wait > 0 {
			timer := time.NewTimer(wait)
			defer timer.Stop()
			pause(wait)
			select {
			case <-timer.C:
			case <-ctx.Done():
				m.refund()
				return 0, context.Cause(ctx)
			}
		}
	}
	n := min(int64(want), m.credit)
	m.credit -= n
	return int(n), nil
}

// Close gives back what was reserved and not used, unless the stream is still
// being read by a goroutine that outlives its handler.
func (m *Meter) Close() {
	if m.mu.TryLock() {
		defer m.mu.Unlock()
		m.refund()
	}
}

func (m *Meter) refund() {
	if m.credit > 0 {
		m.Refund(m.credit)
		m.credit = 0
	}
}
