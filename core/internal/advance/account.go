package advance

import (
	"context"
	"time"

	"github.com/sluice/sluice/core/internal/remote"
	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/strategy"
)

// An account is one busy key.
type account struct {
	ledger   *Ledger
	shard    *shard
	store.Op       // the key and its counter
	span     int64 // the longest life of a draw

	draws  []*Draw // oldest first
	opened int64
	// own is what this process has admitted, and fleet what it has seen the store's quota fall by.
	own, fleet demand
	seen       strategy.Decision // the store's latest answer
	seenAt     int64

	bucket bucket // unused for a window

	call      chan struct{} // closed when the one call in flight has returned; nil if there is none
	waiters   int           // for that call
	notBefore int64         // of the next draw, after one has failed
	resets    int           // so that a draw which one has overtaken is dropped
	timer     *time.Timer
}

func (a *account) id() remote.ID { return remote.IDOf(&a.Op) }

// restart has the account follow a limit from now on.
func (a *account) restart(c *store.Counter, span, now int64) {
	a.endDraws()
	a.Counter, a.span, a.opened, a.bucket = c, span, now, bucket{}
	a.own, a.fleet = demand{since: now}, demand{since: now}
}

// isUnder reports whether the draws were made under c's limit. Another plan or an
// override may have the same counter.
func (a *account) isUnder(c *store.Counter) bool { return c == a.Counter || c.Limit == a.Counter.Limit }

func (a *account) credit(now int64) (left int64) {
	for _, d := range a.draws {
		if now < d.ends {
			left += d.left
		}
	}
	return left
}

// estimate sets d to an admission, with what the store last said less what is unused here.
func (a *account) estimate(now int64, d *strategy.Decision) {
	age, credit := now-a.seenAt, a.credit(now)
	*d = strategy.Decision{
		Verdict: strategy.Allowed, Now: a.seen.Now + age, Reset: max(a.seen.Reset-age, 0),
		Used: max(a.seen.Used-credit, 0), Remaining: min(a.seen.Remaining+credit, a.Counter.Limit.Capacity),
	}
}

// holdsQuota reports whether the store may count more for this process than it has admitted.
func (a *account) holdsQuota() bool { return len(a.draws) > 0 || a.bucket.drains != 0 }

// take pays for op out of a draw, or returns nil.
func (a *account) take(op *store.Op, d *strategy.Decision, ahead time.Duration) *Draw {
	if !a.isUnder(op.Counter) || a.span > ahead.Microseconds() {
		return nil
	}
	now := a.ledger.now()
	for _, draw := range a.draws {
		if now < draw.ends && draw.left >= op.Cost {
			draw.left -= op.Cost
			a.estimate(now, d)
			d.Spent, d.Receipt = op.Cost > 0, a.record(draw, now, strategy.Op{Verb: strategy.Charge, Cost: op.Cost})
			a.spent(now, op.Cost)
			return draw
		}
	}
	return nil
}

// putBack refunds op to the draw that paid for it.
func (a *account) putBack(draw *Draw, op *store.Op, d *strategy.Decision) {
	now := a.ledger.now()
	draw.left += op.Cost
	a.record(draw, now, op.Op)
	a.own.remove(op.Cost)
	a.estimate(now, d)
}

// record applies a charge or a refund as the store would have without the draw, and returns its receipt.
func (a *account) record(draw *Draw, now int64, op strategy.Op) int64 {
	state := &draw.uses
	switch kind := draw.counter.Limit.Kind; {
	case kind.IsBucket():
		state = &a.bucket.exact
	case kind != strategy.SlidingWindow:
		return draw.receipt
	}
	var d strategy.Decision
	strategy.Apply(state, &draw.counter.Limit, &op, now+draw.offset, true, &d)
	return d.Receipt
}

// await waits for the call in flight, with the shard unlocked. No new draw starts meanwhile.
func (a *account) await(ctx context.Context) {
	call := a.call
	a.waiters++
	a.shard.mu.Unlock()
	select {
	case <-call:
	case <-ctx.Done():
	}
	a.shard.mu.Lock()
	a.waiters--
}

// spent notes a request's cost, and starts the next draw if that is due.
func (a *account) spent(now, cost int64) {
	a.own.add(now, a.span, cost)
	if a.call != nil || a.waiters > 0 || now < a.notBefore {
		return
	}
	if n := len(a.draws); n > 0 && now < a.draws[n-1].due && a.credit(now) > max(a.draws[n-1].low, cost-1) {
		return
	}
	if size, life := a.plan(now, max(cost, 1)); size > 0 {
		draw := &strategy.Op{Verb: strategy.Draw, Cost: size, Span: life, Receipt: a.span}
		a.call = make(chan struct{})
		a.ledger.calls.Go(func() {
			a.shard.mu.Lock()
			defer a.shard.mu.Unlock()
			a.exchange(time.Now(), draw)
		})
	}
}

// tidy runs when a draw ends, or else once in each span.
func (a *account) tidy() {
	a.shard.mu.Lock()
	defer a.shard.mu.Unlock()
	if a.shard.closed || a.shard.accounts[a.id()] != a || a.call != nil {
		return // A call in flight sets the timer again.
	}
	a.ledger.calls.Add(1)
	defer a.ledger.calls.Done()
	a.call = make(chan struct{})
	a.exchange(time.Now(), nil)
}

// schedule sets the timer for the next draw to end, or closes the account of a key that has gone quiet.
func (a *account) schedule(now int64) {
	if !a.holdsQuota() && a.own.recent(now, a.span) == 0 && a.waiters == 0 {
		delete(a.shard.accounts, a.id())
		a.timer.Stop()
		return
	}
	next := a.span
	for _, d := range a.draws {
		next = min(next, d.ends-now)
	}
	a.timer.Reset(micros(next))
}

// endDraws lets no more be taken from the draws, and has them given back at once.
func (a *account) endDraws() {
	for _, d := range a.draws {
		d.ends, d.due = 0, 0
		a.timer.Reset(0)
	}
}
