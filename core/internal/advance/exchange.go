package advance

import (
	"slices"
	"time"

	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/strategy"
)

// exchange gives back the draws that have ended, and makes the draw unless that is nil.
// The caller holds the shard's lock, and has set a.call.
func (a *account) exchange(start time.Time, draw *strategy.Op) {
	ops := a.closeDraws(a.ledger.now())
	if draw == nil && len(a.draws) == 0 && a.shortenBucket(start) {
		ops = nil // What was unused has gone back with the rest.
	}
	if draw != nil {
		ops = append(ops, a.op(*draw))
	}
	if len(ops) > 0 {
		a.apply(start, ops)
	}
	if a.shard.closed {
		a.endDraws()
		if ops := a.closeDraws(a.ledger.now()); len(ops) > 0 {
			a.send(start, ops)
		}
	} else {
		a.schedule(a.ledger.now())
	}
	close(a.call)
	a.call = nil
}

func (a *account) op(op strategy.Op) store.Op {
	return store.Op{Op: op, Counter: a.Counter, Key: a.Key, Soft: true}
}

// send calls the store, with the shard unlocked.
func (a *account) send(start time.Time, ops []store.Op) []strategy.Decision {
	a.shard.mu.Unlock()
	defer a.shard.mu.Lock()
	return a.ledger.store.Send(start, ops)
}

// shortenBucket takes off a bucket's level all that is not an admitted request's, and
// reports whether it could.
func (a *account) shortenBucket(start time.Time) bool {
	if a.bucket.drains == 0 {
		return false
	}
	op := a.op(a.bucket.shorten(&a.Counter.Limit))
	a.bucket = bucket{}
	return a.send(start, []store.Op{op})[0].Verdict == strategy.Allowed
}

// apply sends ops, of which the last may be a Draw, and takes in the results.
func (a *account) apply(start time.Time, ops []store.Op) {
	last, resets, sent := ops[len(ops)-1], a.resets, a.ledger.now()
	limit := &last.Counter.Limit
	follows := limit.Kind.IsBucket() && (last.Verb == strategy.Draw || a.bucket.drains != 0)
	if follows {
		ops = slices.Insert(ops, 0, a.op(strategy.Op{Verb: strategy.Check}))
	}
	results := a.send(start, ops)
	d, now := &results[len(ops)-1], a.ledger.now()
	if a.resets != resets {
		return
	}
	if follows && d.Verdict != strategy.Unknown && a.isUnder(last.Counter) {
		a.bucket.check(limit, &results[0])
		a.bucket.drains = d.Now + d.Reset
	} else {
		a.bucket = bucket{}
	}
	switch {
	case last.Verb != strategy.Draw:
	case !d.Spent:
		a.notBefore = now + last.Span/8
	default:
		draw := newDraw(&last, d, sent)
		if a.seen.Ban > 0 || !a.isUnder(last.Counter) {
			draw.ends = now
		}
		a.draws = append(a.draws, draw)
	}
}

// closeDraws removes the draws that have ended, and returns the operations that settle them.
func (a *account) closeDraws(now int64) (ops []store.Op) {
	a.draws = slices.DeleteFunc(a.draws, func(d *Draw) bool {
		if now >= d.ends {
			ops = d.close(ops, a.Key)
		}
		return now >= d.ends
	})
	return ops
}
