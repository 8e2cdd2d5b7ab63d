// Package counters gives one verdict on a batch of operations, whose counters
// may lie in memory and in a shared store. It is the only package that calls a
// store, and the only one that knows what happens while a store fails.
package counters

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/sluice/sluice/core/internal/diag"
	"github.com/sluice/sluice/core/internal/keypart"
	"github.com/sluice/sluice/core/internal/memory"
	"github.com/sluice/sluice/core/internal/remote"
	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/store/memstore"
	"github.com/sluice/sluice/core/strategy"
)

// A Set is all of one limiter's counters. It is safe for concurrent use.
type Set struct {
	// OnRelease, if it is set before the first batch, is called with each item
	// that has given a slot back.
	OnRelease func(*Item)

	own     *memory.Store                 // every counter, or beside a shared store the local ones
	digests func(d *[16]byte, key []byte) // those of a store that is saved, or nil
	store   store.Store
	shared  *shared // nil if there is no such store
	health  health
}

// New returns the counters in s, or in memory if that is nil.
func New(s store.Store, log diag.Log) *Set {
	if s == nil {
		s = memstore.New(memstore.Config{})
	}
	if direct := memory.Of(s); direct != nil {
		if direct.UseLog != nil {
			direct.UseLog(log)
		}
		return &Set{own: direct.Table, digests: direct.Digests, store: s}
	}
	set := &Set{own: memory.New(0, nil), store: s, health: health{log: log}}
	set.shared = set.share()
	return set
}

// Store returns the store that New was given, or the one in memory that it made.
func (s *Set) Store() store.Store { return s.store }

// HasShared reports whether there is a store outside this process.
func (s *Set) HasShared() bool { return s.shared != nil }

// Lease returns how long the shared store keeps what a dead replica has left in flight. It
// is 0 if what is in flight ends with this process.
func (s *Set) Lease() time.Duration {
	switch {
	case s.shared == nil:
		return 0
	case s.shared.network == nil:
		return remote.DefaultLease
	}
	return s.shared.network.Lease
}

// IsShared reports whether the item's counter is kept outside this process.
func (s *Set) IsShared(it *Item) bool { return s.shared != nil && !it.isLocal() }

// Digest sets d to what stands for key in these counters.
func (s *Set) Digest(d *store.Digest, key []byte) {
	switch {
	case s.digests != nil:
		s.digests((*[16]byte)(d), key)
	case s.shared == nil:
		keypart.LocalDigest((*[16]byte)(d), key)
	default:
		*d = keypart.Digest(key)
	}
}

// Stats describes the counters in this process, and the shared store if there is one.
// If check is set, a remote store also checks any server that has been silent.
func (s *Set) Stats(check bool) (inMemory store.Stats, shared *store.Stats) {
	if reporter, ok := s.store.(store.Reporter); ok && s.shared == nil {
		return reporter.Stats(), nil
	}
	inMemory = s.own.Stats()
	copies := s.shared.localCopy.Stats()
	inMemory.Keys, inMemory.Bytes, inMemory.Evictions = inMemory.Keys+copies.Keys, inMemory.Bytes+copies.Bytes, inMemory.Evictions+copies.Evictions
	shared = new(s.shared.stats(check))
	inMemory.Bytes += shared.Bytes // for the states that it has seen
	return inMemory, shared
}

// A Batch is items that are applied together: no Spend charges unless every item
// that can refuse allows it. A batch may be used again.
type Batch struct {
	Items []*Item
	// Failure is the shared store's error, which the items' failure modes have dealt with.
	Failure error

	// What a store is given, kept for its memory.
	chosen  []*Item
	ops     []store.Op
	results []strategy.Decision
	marks   []mark
	stored  strategy.State
}

// load lays items out as a store takes them.
func (b *Batch) load(items []*Item) {
	b.ops, b.results = slices.Grow(b.ops[:0], len(items))[:len(items)], slices.Grow(b.results[:0], len(items))[:len(items)]
	for i, it := range items {
		b.ops[i], b.results[i] = it.Op, it.Result
	}
}

// unload hands the results back to the items that were loaded.
func (b *Batch) unload(items []*Item) {
	for i, it := range items {
		it.Result = b.results[i]
	}
}

// Apply does the batch and sets each item's result. The error is ctx's, and then
// nothing is spent.
func (s *Set) Apply(ctx context.Context, b *Batch) error {
	b.Failure = nil
	switch {
	case len(b.Items) == 0:
		return nil
	case s.shared != nil:
		return s.applyShared(ctx, b)
	}
	s.applyInMemory(b.Items)
	return nil
}

// applyInMemory does the items as one batch in this process, without copying them.
func (s *Set) applyInMemory(items []*Item) {
	jobs := make([]memory.Job, 0, 8)
	for _, it := range items {
		jobs = append(jobs, memory.Job{Op: &it.Op, Result: &it.Result})
	}
	s.own.ApplyInPlace(jobs)
}

// Manage does an operator's items. Memory never stands in for the shared store,
// so after an error they have had no effect.
func (s *Set) Manage(ctx context.Context, items []*Item) error {
	if s.shared == nil {
		return s.Apply(ctx, &Batch{Items: items})
	}
	// A frozen server would run the change after its error. So checks go first, to show that it answers.
	change, look := &Batch{Items: items}, new(Batch)
	for _, it := range items {
		if it.Verb != strategy.Check {
			look.Items = append(look.Items, it.Look())
		}
	}
	for _, b := range []*Batch{look, change} {
		if err := s.ask(ctx, b); err != nil {
			return err
		}
	}
	change.applyPart(s.own, (*Item).isLocal)
	return nil
}

// Complete does items that must not depend on a request's context, such as
// refunds. It returns the shared store's error, as in [Batch.Failure].
func (s *Set) Complete(items ...*Item) (failure error) {
	if len(items) == 0 {
		return nil
	}
	if s.shared == nil {
		s.applyInMemory(items)
	} else {
		b := spareBatches.Get().(*Batch)
		b.Items = append(b.Items[:0], items...)
		_ = s.Apply(context.Background(), b) // That context never ends.
		failure = b.Failure
		spareBatches.Put(b)
	}
	for _, it := range items {
		if s.OnRelease != nil && it.IsSlot() && it.Verb.Returns() {
			s.OnRelease(it)
		}
	}
	return failure
}

var spareBatches = sync.Pool{New: func() any { return new(Batch) }}

// GiveBack refunds what the items have spent, and corrects their results.
func (s *Set) GiveBack(items []*Item) {
	if !slices.ContainsFunc(items, func(it *Item) bool { return it.Result.Spent }) {
		return
	}
	var spent Batch
	spent.load(items)
	remote.RollBack(spent.ops, spent.results, func(ops []store.Op, of []int) []strategy.Decision {
		var refunds Batch
		for n, i := range of {
			refunds.Items = append(refunds.Items, items[i].Then(ops[n].Op))
		}
		_ = s.Complete(refunds.Items...) // a failure leaves its results Unknown
		refunds.load(refunds.Items)
		return refunds.results
	})
	spent.unload(items)
}
