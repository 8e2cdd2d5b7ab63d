// Package store is the contract between a limiter and the place that keeps its
// counters. Use memstore or redisstore; import this package only to write
// another store, and check that one with storetest. A store across a network is best
// written as a driver; see package driver. The contract may still change.
package store

import (
	"context"

	"github.com/sluice/sluice/core/strategy"
)

// A Store keeps the state of keys. It is safe for concurrent use.
type Store interface {
	// Apply does a batch of operations atomically, at one time on the store's
	// own clock, and puts the decision on ops[i] in results[i]. It keeps
	// neither slice.
	//
	// A batch is all or nothing: no Spend charges unless every Spend and Check
	// that is not Soft is allowed. A key that a batch spends appears in it once.
	//
	// With an error, the operations that got no answer have the verdict
	// Unknown, and the others stand as if they had been the whole batch. If the
	// error is ctx's, nothing stays spent. After any other, they may or may not have run.
	Apply(ctx context.Context, ops []Op, results []strategy.Decision) error
}

// An Op is one operation on one key of one counter.
type Op struct {
	strategy.Op
	Counter *Counter
	Key     Digest
	Soft    bool // its refusal does not stop the batch
}

// A Digest stands for a key. A store never sees the key itself.
type Digest [16]byte

// Decides reports whether op's batch depends on its being allowed.
func (op *Op) Decides() bool { return !op.Soft && op.Verb.Asks() }

// Refuses reports whether d, the decision on op, stops op's batch.
func (op *Op) Refuses(d *strategy.Decision) bool { return d.Verdict > strategy.Allowed && op.Decides() }
