package core

import (
	"context"
	"time"

	"github.com/sluice/sluice/core/internal/pace"
)

// blockTime is how much of its rate a stream reserves at once, at most. It
// makes about ten calls to the store a second.
const blockTime = 100 * time.Millisecond

// newMeter returns a meter that pays all of b's claims together, or nil if
// there are none.
func (l *Limiter) newMeter(b batch) *pace.Meter {
	if len(b.ops) == 0 {
		return nil
	}
	m := &pace.Meter{MaxBlock: maxCount}
	for i := range b.claims {
		m.MaxBlock = min(m.MaxBlock, b.claims[i].quota.amountIn(blockTime))
	}
	m.Reserve = func(ctx context.Context, n int64) (wait time.Duration, _ error) {
		for i := range b.ops {
			b.ops[i].Cost, b.claims[i].standIn = n, false
		}
		if err := l.apply(ctx, &b); err != nil {
			return 0, err
		}
		for i := range b.results {
			if reason, retryAfter := b.why(i); reason != "" {
				return 0, refusal(b.claims[i].rule, reason, retryAfter).Err()
			}
			wait = max(wait, micros(b.results[i].Wait))
		}
		return wait, nil
	}
	m.Refund = func(n int64) {
		for i := range b.ops {
			b.ops[i].Cost = n
		}
		l.giveBack(&b, everything)
	}
	return m
}
