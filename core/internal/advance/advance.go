// Package advance holds quota that has been drawn from a shared store ahead of need,
// so that most of a busy key's requests are decided without a call.
//
// A draw is charged in the store before any of it is used, and [strategy.Draw] counts it
// as used at the latest time that it can be. So nothing here can admit too much.
//
// When a draw ends, what is unused goes back, and [strategy.Shorten] dates the rest to when
// it was used. The store decides on a key only after that has been done for all of this
// process's draws. So a request is never refused for quota that its own replica holds.
package advance

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/core/internal/remote"
	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/strategy"
)

const (
	shards = 64
	// maxAccounts bounds a shard's busy keys. Any more are decided by the store.
	maxAccounts = 256
	// maxReturns bounds the refunds in one batch.
	maxReturns = 128
)

// A Ledger has the draws of all keys. It is safe for concurrent use.
type Ledger struct {
	now   func() int64 // in microseconds
	store Store

	shards [shards]shard
	inUse  atomic.Bool // it has had an account
	calls  sync.WaitGroup
}

type shard struct {
	mu       sync.Mutex // also guards the accounts and their draws
	accounts map[remote.ID]*account
	heat     *heat
	closed   bool
}

// A Store is the shared store, as a ledger uses it.
type Store interface {
	// Send applies operations, within what is left of the timeout of a call that began
	// at start. It must tell [Ledger.Learn] of the results.
	Send(start time.Time, ops []store.Op) []strategy.Decision
	// Asked returns at least the cost that this process's calls in flight may charge to op's key.
	Asked(op *store.Op) int64
}

// New returns an empty ledger.
func New(now func() int64, s Store) *Ledger { return &Ledger{now: now, store: s} }

// lock returns op's shard, which the caller must unlock, and its account or nil.
func (l *Ledger) lock(op *store.Op) (*shard, *account) {
	sh := &l.shards[remote.IDOf(op).Hash()%shards]
	sh.mu.Lock()
	return sh, sh.accounts[remote.IDOf(op)]
}

// Take pays for a Spend out of a draw, which it returns, and fills in d. If no draw has
// enough, or the rule may no longer draw so far ahead, it gives the key's draws back and
// returns nil. The store must then decide, under the returned context, which has the rest of the request's time.
func (l *Ledger) Take(ctx context.Context, op *store.Op, d *strategy.Decision, ahead time.Duration) (context.Context, *Draw) {
	sh, a := l.lock(op)
	defer sh.mu.Unlock()
	for a != nil && ctx.Err() == nil {
		if draw := a.take(op, d, ahead); draw != nil {
			return ctx, draw
		}
		if a.call == nil && !a.holdsQuota() {
			break
		}
		start := remote.Since(ctx)
		ctx = remote.WithSince(ctx, start)
		if a.call != nil {
			a.await(ctx)
			continue
		}
		a.endDraws()
		a.call = make(chan struct{})
		a.exchange(start, nil)
		break
	}
	return ctx, nil
}

// Return puts a refund back in the draw that paid, and fills in d. If that has
// ended, it leaves d alone and makes op fit for the store.
func (l *Ledger) Return(draw *Draw, op *store.Op, d *strategy.Decision) {
	sh, a := l.lock(op)
	defer sh.mu.Unlock()
	if a != nil && slices.Contains(a.draws, draw) {
		a.putBack(draw, op, d)
		return
	}
	if a != nil && a.call != nil {
		a.await(context.Background()) // The refund must not overtake the call that dates its charge.
	}
	if op.Counter.Limit.Kind != strategy.SlidingWindow {
		op.Op = draw.refund(&op.Counter.Limit, op.Cost)
	}
}

// Learn takes in the store's answer to op, whose rule may draw so far ahead, or 0.
func (l *Ledger) Learn(op *store.Op, d *strategy.Decision, ahead time.Duration) {
	if d.Verdict == strategy.Unknown || ahead == 0 && !l.inUse.Load() {
		return
	}
	sh, a := l.lock(op)
	defer sh.mu.Unlock()
	now, spent := l.now(), ahead > 0 && op.Verb == strategy.Spend && d.Spent
	if a == nil && spent {
		a = l.openIfBusy(sh, op, now, spanOf(&op.Counter.Limit, ahead))
	}
	if a == nil {
		return
	}
	if d.Now >= a.seen.Now {
		a.fleet.add(now, a.span, max(a.seen.Remaining-d.Remaining, 0))
		a.seen, a.seenAt = *d, now
	}
	switch {
	case op.Verb == strategy.Reset: // the store no longer counts what is left of them
		a.draws, a.bucket = nil, bucket{}
		a.resets++
	case d.Ban > 0, d.Used > op.Counter.Limit.Capacity: // a ban or a debt stops the key at once
		a.endDraws()
	case spent:
		if span := spanOf(&op.Counter.Limit, ahead); !a.isUnder(op.Counter) || span != a.span {
			a.restart(op.Counter, span, now)
		}
		a.spent(now, op.Cost)
	}
}

func (l *Ledger) openIfBusy(sh *shard, op *store.Op, now, span int64) *account {
	if sh.heat == nil {
		sh.heat, sh.accounts = new(heat), map[remote.ID]*account{}
	}
	if sh.closed || span == 0 || !sh.heat.isBusy(remote.IDOf(op).Hash()/shards, now/span) || len(sh.accounts) == maxAccounts {
		return nil
	}
	a := &account{ledger: l, shard: sh, Op: store.Op{Key: op.Key}}
	a.restart(op.Counter, span, now)
	a.timer = time.AfterFunc(micros(span), a.tidy)
	sh.accounts[a.id()] = a
	l.inUse.Store(true)
	return a
}

// Close gives back all that is unused, and draws no more.
func (l *Ledger) Close() {
	var refunds []store.Op
	for i := range l.shards {
		sh := &l.shards[i]
		sh.mu.Lock()
		for _, a := range sh.accounts {
			a.endDraws()
			a.timer.Stop()
			refunds = append(refunds, a.closeDraws(l.now())...)
		}
		sh.closed = true
		clear(sh.accounts)
		sh.mu.Unlock()
	}
	for batch := range slices.Chunk(refunds, maxReturns) {
		l.store.Send(time.Now(), batch)
	}
	l.calls.Wait()
}

func micros(n int64) time.Duration { return time.Duration(n) * time.Microsecond }
