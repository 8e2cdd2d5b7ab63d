package counters

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync/atomic"

	"github.com/sluice/sluice/core/internal/advance"
	"github.com/sluice/sluice/core/internal/backlog"
	"github.com/sluice/sluice/core/internal/diag"
	"github.com/sluice/sluice/core/internal/memory"
	"github.com/sluice/sluice/core/internal/remote"
	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/strategy"
)

// shared is a store outside the process, with all that the process keeps about it.
// The limiters on one [remote.Store] have the same.
type shared struct {
	store    store.Store   // as the first limiter has it
	network  *remote.Store // beneath that, or nil
	refusals *refusals     // nil unless network is set
	log      diag.Log
	advances *advance.Ledger

	// localCopy has the last that was seen of each key, and stands in during an outage.
	// The backlog's lock orders the two: an answer is followed under its read lock.
	localCopy *memory.Store
	backlog   *backlog.Backlog
	ahead     atomic.Int64 // how far the store's clock is of the local copy's
	slowUntil atomic.Int64 // on the local copy's clock; see slowFor
	stripes   [backlog.Stripes]stripe
}

func (s *Set) share() *shared {
	sh := &shared{store: s.store, log: s.health.log, localCopy: memory.New(0, nil)}
	sh.backlog, sh.advances = backlog.New(sh.localCopy.Now), advance.New(sh.localCopy.Now, drawStore{s})
	if sh.network = remote.Of(s.store); sh.network != nil {
		sh.refusals = newRefusals()
		if first, ok := sh.network.Watch(sh).(*shared); ok {
			return first
		}
	}
	return sh
}

// Logger implements [remote.Watcher].
func (sh *shared) Logger() *slog.Logger { return sh.log.Logger() }

func (sh *shared) stats(check bool) (stats store.Stats) {
	if sh.network != nil && !check {
		stats = sh.network.LastStats()
	} else if reporter, ok := sh.store.(store.Reporter); ok {
		stats = reporter.Stats()
	}
	sh.backlog.RLock()
	defer sh.backlog.RUnlock()
	sh.backlog.Stats(&stats)
	return stats
}

// applyShared makes one verdict of a batch that may need three parts: the local
// counters, the shared store, and the local copy for what that did not answer.
func (s *Set) applyShared(ctx context.Context, b *Batch) error {
	for _, it := range b.Items {
		it.Result, it.Uncounted, it.overruled = strategy.Decision{}, false, false
	}
	b.applyPart(s.own, (*Item).isLocal)
	s.shared.amend(b)
	ctx = s.shared.spendAdvances(ctx, b)

	b.Failure = s.ask(ctx, b)
	if err := ctx.Err(); err != nil && errors.Is(b.Failure, err) {
		s.GiveBack(b.Items)
		return err
	}
	if b.Failure != nil {
		s.shared.failOver(b)
	}
	if b.refused() {
		s.GiveBack(b.Items)
	}
	for _, it := range b.Items {
		if it.overruled {
			s.GiveBack([]*Item{it}) // a soft refusal has left the batch spent
			it.Result.Remaining = 0
		}
	}
	return nil
}

// refused reports whether a result so far stops the batch.
func (b *Batch) refused() bool {
	return slices.ContainsFunc(b.Items, func(it *Item) bool {
		closed := b.Failure != nil && it.Result.Verdict == strategy.Unknown && it.OnFailure == FailClosed
		return it.Refuses(&it.Result) || closed && it.Verb.Asks() && !it.Shadow
	})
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

// applyPart applies the items that belong in a store in memory.
func (b *Batch) applyPart(memory store.Store, belongs func(*Item) bool) {
	if part := b.loadPart(belongs); len(part) > 0 {
		_ = memory.Apply(context.Background(), b.ops, b.results) // memory never fails
		b.unload(part)
	}
}

// ask applies the part of the batch that is pending for the shared store, unless that
// has just refused the same. It leaves that part loaded, as it was sent.
func (s *Set) ask(ctx context.Context, b *Batch) error {
	sh, part := s.shared, b.loadPart((*Item).isPending)
	if len(part) == 0 {
		return nil
	}
	ctx, caughtUp := sh.catchUp(ctx, b.ops)
	question, repeated := sh.refusals.recall(b.ops, b.results)
	if repeated {
		b.unload(part)
		return nil
	}
	duringOutage := s.health.isDown()
	sh.mark(b)
	err := s.store.Apply(ctx, b.ops, b.results)
	sh.refusals.learn(question, b.ops, b.results)
	sh.follow(b)
	b.unload(part)
	for i, it := range part {
		sh.advances.Learn(&b.ops[i], &it.Result, it.Advance)
	}

	unanswered, _ := errors.AsType[*remote.Unanswered](err)
	switch {
	case err == nil:
		// Only a call that starts during an outage can show that it is over.
		if duringOutage && !sh.stats(true).Degraded {
			s.health.recovered()
		}
	case unanswered != nil && unanswered.Busy:
		if caughtUp {
			sh.slowUntil.Store(sh.localCopy.Now() + slowFor.Microseconds())
		}
	case ctx.Err() != nil && errors.Is(err, ctx.Err()):
	default:
		s.health.failed(err)
	}
	return err
}
