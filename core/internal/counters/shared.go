package counters

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/sluice/sluice/core/internal/diag"
	"github.com/sluice/sluice/core/internal/memory"
	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/strategy"
)

// shared is a store outside the process, with the memory that stands in for it.
type shared struct {
	store store.Store
	// local has the local counters, and the last that was seen of the others.
	local    *memory.Store
	health   health
	refusals *refusals // nil unless the store is a store.Remote
	// traffic counts the questions and answers for each stripe of keys, to tell
	// whether an answer may have been overtaken.
	traffic [256]atomic.Uint32
}

func newShared(s store.Store, log diag.Log) *shared {
	sh := &shared{store: s, local: memory.New(0, nil), health: health{log: log}}
	if remote, ok := s.(store.Remote); ok {
		sh.refusals = newRefusals()
		remote.Watch(sh.refusals)
	}
	return sh
}

func (sh *shared) stats() store.Stats {
	if reporter, ok := sh.store.(store.Reporter); ok {
		return reporter.Stats()
	}
	return store.Stats{}
}

// applyShared makes one verdict of a batch that may need three parts: memory,
// the shared store, and memory again for what the store did not answer.
func (s *Set) applyShared(ctx context.Context, b *Batch) error {
	sh := s.shared
	for _, it := range b.Items {
		it.Result, it.Uncounted = strategy.Decision{}, false
		it.StandIn = it.StandIn && it.Verb.Returns()
	}
	sh.applyLocally(b, (*Item).inMemory)

	b.Failure = sh.ask(ctx, b)
	if err := ctx.Err(); err != nil && errors.Is(b.Failure, err) {
		s.GiveBack(b.Items)
		return err
	}
	if b.Failure != nil {
		sh.health.failed(b.Failure)
		sh.failOver(b)
	}
	if b.refused() {
		s.GiveBack(b.Items)
	}
	return nil
}

// refused reports whether a result so far stops the batch.
func (b *Batch) refused() bool {
	for _, it := range b.Items {
		closed := b.Failure != nil && it.Result.Verdict == strategy.Unknown && it.OnFailure == FailClosed
		if it.Refuses(&it.Result) || closed && it.Verb.Asks() && !it.Shadow {
			return true
		}
	}
	return false
}

// loadPart loads the items that belong in one place, and returns them. Once
// another part has refused, these only check, which keeps the longest wait true.
func (b *Batch) loadPart(belongs func(*Item) bool) []*Item {
	b.chosen = b.chosen[:0]
	for _, it := range b.Items {
		if belongs(it) {
			b.chosen = append(b.chosen, it)
		}
	}
	b.load(b.chosen)
	if len(b.chosen) > 0 && b.refused() {
		for i := range b.ops {
			if b.ops[i].Verb == strategy.Spend {
				b.ops[i].Verb = strategy.Check
			}
		}
	}
	return b.chosen
}

func (sh *shared) applyLocally(b *Batch, belongs func(*Item) bool) {
	if part := b.loadPart(belongs); len(part) > 0 {
		_ = sh.local.Apply(context.Background(), b.ops, b.results) // memory never fails
		b.unload(part)
	}
}

// ask applies the part of the batch that belongs in the shared store, unless
// that has just refused the same.
func (sh *shared) ask(ctx context.Context, b *Batch) error {
	part := b.loadPart(func(it *Item) bool { return !it.inMemory() })
	if len(part) == 0 {
		return nil
	}
	question, repeated := sh.refusals.recall(b.ops, b.results)
	if repeated {
		b.unload(part)
		return nil
	}
	duringOutage := sh.health.isDown()
	_, asked := sh.tick(b.ops)
	err := sh.store.Apply(ctx, b.ops, b.results)
	heard, _ := sh.tick(b.ops)
	b.unload(part)
	sh.refusals.learn(question, b.ops, b.results)
	for _, it := range part {
		sh.mirror(it, heard == asked || it.Verb.Amends())
	}
	// Only a call that starts during an outage can show that it is over.
	if err == nil && duringOutage && !sh.stats().Degraded {
		sh.health.recovered()
	}
	return err
}

// tick counts a question or an answer for each op, and returns the sum of their
// stripes' counts before and after.
func (sh *shared) tick(ops []store.Op) (before, after uint32) {
	for i := range ops {
		before += sh.traffic[ops[i].Key[0]].Load()
	}
	for i := range ops {
		sh.traffic[ops[i].Key[0]].Add(1)
	}
	for i := range ops {
		after += sh.traffic[ops[i].Key[0]].Load()
	}
	return before, after
}
