package advance

import (
	"slices"
	"time"

	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/strategy"
)

// A Draw is quota that the store has charged, and this process may use until it ends.
type Draw struct {
	left    int64
	ends    int64 // on the ledger's clock
	receipt int64
	// The next is fetched once no more than low is left, or from the time due.
	low, due int64
}

// refund returns the operation that gives back cost of d.
func (d *Draw) refund(l *strategy.Limit, cost int64) strategy.Op {
	op := strategy.Op{Verb: strategy.Refund, Cost: cost, Receipt: d.receipt}
	if l.Kind.IsBucket() { // what remains of it drains sooner
		d.receipt -= int64(float64(cost) * float64(l.Window) / float64(l.N))
	}
	return op
}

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

	fetching  bool
	notBefore int64 // of the next draw, after one has failed
	resets    int   // so that a draw which one has overtaken is dropped
	timer     *time.Timer
}

func (a *account) id() id { return id{a.Counter.Hash(), a.Key} }

// restart has the account follow a limit from now on.
func (a *account) restart(c *store.Counter, span, now int64) {
	a.endDraws()
	a.Counter, a.span, a.opened = c, span, now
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

// spent notes a request's cost, and starts the next draw if that is due.
func (a *account) spent(now, cost int64) {
	a.own.add(now, a.span, cost)
	if a.fetching || now < a.notBefore {
		return
	}
	if n := len(a.draws); n > 0 && now < a.draws[n-1].due && a.credit(now) > max(a.draws[n-1].low, cost-1) {
		return
	}
	if size, life := a.plan(now, max(cost, 1)); size > 0 {
		op, resets := a.Op, a.resets
		op.Op = strategy.Op{Verb: strategy.Draw, Cost: size, Span: life, Receipt: a.span}
		a.fetching = true
		a.ledger.calls.Go(func() { a.fetch(op, resets) })
	}
}

// fetch makes a draw. Its life counts from before the call, which is no later than the store has it.
func (a *account) fetch(op store.Op, resets int) {
	sent, life := a.ledger.now(), op.Span
	d := a.ledger.send(op)[0]
	draw := &Draw{left: op.Cost, ends: sent + life, receipt: d.Receipt, low: op.Cost / 8, due: sent + life - life/8}
	if kind := op.Counter.Limit.Kind; kind == strategy.FixedWindow || kind == strategy.Calendar {
		draw.ends = min(draw.ends, sent+d.Receipt-d.Now)
	}

	a.shard.mu.Lock()
	now := a.ledger.now()
	a.fetching = false
	switch {
	case !d.Spent:
		a.notBefore = now + life/8
	case a.resets == resets:
		if a.shard.closed || a.seen.Ban > 0 || !a.isUnder(op.Counter) {
			draw.ends = now
		}
		a.draws = append(slices.DeleteFunc(a.draws, func(d *Draw) bool { return d.left == 0 }), draw)
	}
	a.settle(now)
}

// tidy runs when a draw ends, or else once in each span.
func (a *account) tidy() {
	a.shard.mu.Lock()
	if a.shard.closed || a.shard.accounts[a.id()] != a {
		a.shard.mu.Unlock()
		return
	}
	a.ledger.calls.Add(1)
	defer a.ledger.calls.Done()
	a.settle(a.ledger.now())
}

// settle unlocks the shard, and gives back what is left of the draws that have ended.
// It closes the account of a key that has gone quiet.
func (a *account) settle(now int64) {
	refunds, next := a.closeDraws(now), a.span
	for _, d := range a.draws {
		next = min(next, d.ends-now)
	}
	if a.shard.closed || len(a.draws) == 0 && !a.fetching && a.own.recent(now, a.span) == 0 {
		delete(a.shard.accounts, a.id())
		a.timer.Stop()
	} else {
		a.timer.Reset(micros(next))
	}
	a.shard.mu.Unlock()
	if refunds != nil {
		a.ledger.send(refunds...)
	}
}

// closeDraws removes the draws that have ended, and returns the refunds for them.
func (a *account) closeDraws(now int64) (refunds []store.Op) {
	a.draws = slices.DeleteFunc(a.draws, func(d *Draw) bool {
		if now >= d.ends && d.left > 0 {
			refunds = append(refunds, store.Op{Op: d.refund(&a.Counter.Limit, d.left), Counter: a.Counter, Key: a.Key})
		}
		return now >= d.ends
	})
	return refunds
}

// endDraws lets no more be taken from the draws, and has them given back at once.
func (a *account) endDraws() {
	for _, d := range a.draws {
		d.ends, d.due = 0, 0
		a.timer.Reset(0)
	}
}
