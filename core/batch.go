package core

import (
	"context"

	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/strategy"
)

// A batch is operations for the store, each with the claim that it serves and
// its result at the same index.
type batch struct {
	claims  []claim
	ops     []store.Op
	results []strategy.Decision
	failure error // the store's, which the rules' failure modes have dealt with
}

func (b *batch) add(c *claim, op *store.Op) {
	b.claims, b.ops, b.results = append(b.claims, *c), append(b.ops, *op), append(b.results, strategy.Decision{})
}

// grow adds a zero claim and op, to be filled in where they lie.
func (b *batch) grow() (*claim, *store.Op) {
	n := len(b.ops)
	if n == cap(b.claims) || n == cap(b.ops) || n == cap(b.results) {
		b.add(&claim{}, &store.Op{})
	}
	b.truncate(n + 1)
	b.claims[n], b.ops[n] = claim{}, store.Op{}
	return &b.claims[n], &b.ops[n]
}

func (b *batch) truncate(n int) { b.claims, b.ops, b.results = b.claims[:n], b.ops[:n], b.results[:n] }

// addOp adds an operation on one of c's counters.
func (b *batch) addOp(c *claim, counter *store.Counter, key store.Digest, op strategy.Op) {
	b.add(c, &store.Op{Op: op, Counter: counter, Key: key})
}

func (b *batch) reset() {
	b.truncate(0)
	b.failure = nil
}

// apply does the batch. The error is ctx's, and then nothing is spent.
func (l *Limiter) apply(ctx context.Context, b *batch) error {
	switch {
	case len(b.ops) == 0:
		return nil
	case l.shared == nil:
		return l.local.Apply(ctx, b.ops, b.results)
	}
	return l.applyShared(ctx, b)
}

// finish does a batch that must not depend on its request's context.
func (l *Limiter) finish(b *batch) {
	_ = l.apply(context.Background(), b) // that context never ends
}

func everything(*claim) bool { return true }

// giveBack refunds what the chosen claims have spent, and corrects their results.
func (l *Limiter) giveBack(b *batch, chosen func(*claim) bool) {
	var refunds batch
	var spent []*strategy.Decision
	for i := range b.claims {
		if c, op, d := &b.claims[i], &b.ops[i], &b.results[i]; d.Spent && op.Verb == strategy.Spend && chosen(c) {
			refunds.addOp(c, op.Counter, op.Key, strategy.Op{Verb: strategy.Refund, Cost: op.Cost, Receipt: d.Receipt})
			spent = append(spent, d)
		}
	}
	l.finish(&refunds)
	for i, d := range spent {
		d.Undo(&refunds.results[i])
	}
	l.wakeQueues(&refunds)
}
