package core

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/strategy"
)

// A sharedStore is a store outside the process, which may fail.
type sharedStore struct {
	store.Store
	// traffic counts the questions and answers for each stripe of keys, to tell
	// whether an answer may have been overtaken.
	traffic [256]atomic.Uint32
}

// tick counts a question or an answer for each op, and returns the sum of their
// stripes' counts before and after.
func (s *sharedStore) tick(ops []store.Op) (before, after uint32) {
	for i := range ops {
		before += s.traffic[ops[i].Key[0]].Load()
	}
	for i := range ops {
		s.traffic[ops[i].Key[0]].Add(1)
	}
	for i := range ops {
		after += s.traffic[ops[i].Key[0]].Load()
	}
	return before, after
}

func (s *sharedStore) stats() store.Stats {
	if reporter, ok := s.Store.(store.Reporter); ok {
		return reporter.Stats()
	}
	return store.Stats{}
}

// applyShared makes one verdict of a batch that may need three steps: memory,
// the shared store, and memory again for what the store did not answer. Once a
// step has refused, later ones only check, which keeps RetryAfter true.
func (l *Limiter) applyShared(ctx context.Context, b *batch) error {
	clear(b.results)
	b.failure = nil
	_ = b.step(ctx, l.local, b.inMemory) // memory never fails

	// Only a call that starts during an outage can show that it is over.
	degraded := l.log.degraded.Load()
	_, asked := l.shared.tick(b.ops)
	remote := func(i int) bool { return !b.inMemory(i) }
	b.failure = b.step(ctx, l.shared.Store, remote)
	heard, _ := l.shared.tick(b.ops)
	if err := ctx.Err(); err != nil && errors.Is(b.failure, err) {
		l.giveBack(b, everything)
		return err
	}
	answered := false
	for i := range b.ops {
		if remote(i) {
			answered = answered || b.results[i].Verdict != strategy.Unknown
			l.mirror(b, i, heard == asked || b.ops[i].Verb > strategy.Charge)
		}
	}
	if b.failure != nil {
		l.log.storeFailed(b.failure)
		l.failOver(ctx, b)
	} else if answered && degraded && !l.shared.stats().Degraded {
		l.log.storeRecovered()
	}
	if b.refused() {
		l.giveBack(b, everything)
	}
	return nil
}

// inMemory reports whether op i belongs in this process. A refund goes to where
// its charge went. A slot is kept in both places, so it follows its quota.
func (b *batch) inMemory(i int) bool {
	c, verb := &b.claims[i], b.ops[i].Verb
	return c.quota.local || c.standIn && !c.quota.isSlot() && (verb == strategy.Refund || verb == strategy.Cancel)
}

// refused reports whether a result so far stops the batch.
func (b *batch) refused() bool {
	for i := range b.ops {
		op, d, r := &b.ops[i], &b.results[i], b.claims[i].rule
		closed := b.failure != nil && d.Verdict == strategy.Unknown && r.OnStoreError == FailClosed
		if op.Refuses(d) || closed && op.Verb <= strategy.Check && !r.Shadow {
			return true
		}
	}
	return false
}

// step applies the chosen ops in s.
func (b *batch) step(ctx context.Context, s store.Store, chosen func(i int) bool) error {
	places := make([]int, 0, 8)
	for i := range b.ops {
		if chosen(i) {
			places = append(places, i)
		}
	}
	refused := b.refused()
	switch {
	case len(places) == 0:
		return nil
	case len(places) == len(b.ops) && !refused:
		return s.Apply(ctx, b.ops, b.results)
	}
	ops, results := make([]store.Op, len(places)), make([]strategy.Decision, len(places))
	for n, i := range places {
		if ops[n] = b.ops[i]; refused && ops[n].Verb == strategy.Spend {
			ops[n].Verb = strategy.Check
		}
	}
	err := s.Apply(ctx, ops, results)
	for n, i := range places {
		b.results[i] = results[n]
	}
	return err
}

// mirror keeps in memory what the shared store said of op i, for an outage.
func (l *Limiter) mirror(b *batch, i int, latest bool) {
	op, d := &b.ops[i], &b.results[i]
	if d.Verdict == strategy.Unknown || d.Repeat {
		return
	}
	l.local.Adopt(op, d, latest)
	if b.claims[i].quota.isSlot() && (d.Spent || op.Verb == strategy.Refund) {
		own := []store.Op{*op}
		if d.Spent {
			own[0].Verb = strategy.Charge
		}
		_ = l.local.Apply(context.Background(), own, make([]strategy.Decision, 1))
	}
}

// failOver answers the ops that the shared store did not, as their rules say.
func (l *Limiter) failOver(ctx context.Context, b *batch) {
	unanswered := make([]bool, len(b.ops))
	for i := range b.ops {
		op, d, mode := b.ops[i], &b.results[i], b.claims[i].rule.OnStoreError
		if d.Verdict != strategy.Unknown {
			continue
		}
		if mode == FailLocal || op.Verb > strategy.Check {
			unanswered[i] = true
			b.claims[i].standIn = true
			continue
		}
		op.Verb = strategy.Check
		_ = l.local.Apply(ctx, []store.Op{op}, b.results[i:i+1])
		if d.Verdict != strategy.Banned && d.Verdict != strategy.Never {
			if *d = (strategy.Decision{}); mode == FailOpen {
				d.Verdict = strategy.Allowed
			}
		}
	}
	_ = b.step(ctx, l.local, func(i int) bool { return unanswered[i] })
}
