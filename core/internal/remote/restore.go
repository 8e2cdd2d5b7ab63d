package remote

import (
	"context"
	"slices"
	"time"

	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/store/driver"
	"github.com/sluice/sluice/core/strategy"
)

// This file finds the keys that a server may have lost, and puts them back. restoration.go has the arithmetic.

const restoreChunk = 64 // keys in one round trip in the background

// restoreFor puts back what the server may have lost of the jobs' keys. It also keeps other replicas from
// later putting back what the jobs are about to clear. It returns the epoch in which it has done so: e or a later one.
func (v *server) restoreFor(ctx context.Context, q *queue, jobs []*job, e *epoch) (*epoch, error) {
	var lost, cleared []*restoration
	isolated := q.layout.Load().Isolated
	for _, j := range jobs {
		for i := range j.ops {
			op := &j.ops[i]
			if (v.store.changed.Load() || isolated) && indexOf(lost, op) < 0 {
				if r := v.lost(op, e, isolated); r != nil {
					lost = append(lost, r)
				}
			}
			if isClear(op) {
				cleared = v.appendCleared(cleared, op, e)
			}
		}
	}
	if lost != nil {
		// A heartbeat that is due goes first, as somebody may have flushed the server since the loss.
		v.exec(ctx, newSender(q), nil, e, false, time.Now())
		if later := v.epoch.Load(); later != e {
			return v.restoreFor(ctx, q, jobs, later)
		}
	}
	if err := v.restore(ctx, q, lost, e); err != nil {
		return e, err
	}
	return e, v.restore(ctx, q, cleared, e)
}

func indexOf(list []*restoration, op *store.Op) int {
	return slices.IndexFunc(list, func(r *restoration) bool { return IDOf(&r.Op) == IDOf(op) })
}

// lost returns the restoration of op's key, or nil if the server has all that this process saw of it.
func (v *server) lost(op *store.Op, e *epoch, isolated bool) *restoration {
	p := v.store.seen.lock(IDOf(op))
	sight := p.keys[IDOf(op)]
	if sight == nil || sight.epoch == nil {
		p.mu.Unlock()
		return nil
	}
	// A key that has moved to another server may have been lost there too. If not, it
	// has arrived with all that survived on the first, so only that one can have lost a reset.
	survived, moved := sight.epoch.survivedUntil(e), sight.epoch.server != v
	lostSinceMoving := moved && !e.flushed && e.Start > sight.at && sight.at >= e.Survived
	leftBehind := moved && isolated
	if sight.at < survived && !lostSinceMoving && !leftBehind || sight.expires <= v.now() {
		p.mu.Unlock()
		return nil
	}
	r := &restoration{
		Op: store.Op{Counter: sight.counter, Key: op.Key}, seenIn: sight.epoch, expires: sight.expires,
		usageAt: sight.at, banAt: sight.at, resetAt: sight.resetAt, unbanAt: sight.unbanAt, moved: moved, leftBehind: leftBehind,
	}
	kind := sight.counter.Limit.Kind
	if r.state.Decode(string(sight.value), kind); kind == strategy.Concurrency {
		r.state.Log = slices.DeleteFunc(r.state.Log, func(slot strategy.Entry) bool { return !sight.slots[slot.Count] })
	}
	p.mu.Unlock()

	key := v.store.key(op)
	resetAt, unbanAt := v.clearedAt(key, strategy.Reset), v.clearedAt(key, strategy.Unban)
	if resetAt >= r.usageAt && resetAt > r.resetAt {
		r.state, r.usageAt = strategy.State{Ban: r.state.Ban}, resetAt
	}
	if unbanAt >= r.banAt && unbanAt > r.unbanAt {
		r.state.Ban, r.banAt = strategy.BanState{}, unbanAt
	}
	if r.resetAt = max(r.resetAt, resetAt); r.resetAt <= survived {
		r.resetAt = 0
	}
	if r.unbanAt = max(r.unbanAt, unbanAt); r.unbanAt <= survived {
		r.unbanAt = 0
	}
	return r
}

// outdatedAt returns when the usage of a limit that was seen before e has lapsed, or else a ban.
func (e *epoch) outdatedAt(l *strategy.Limit, ban bool) int64 {
	switch {
	case e == nil:
		return 0
	case ban || l.N == 0:
		return e.Start + markerLife
	}
	// Twice the time to refill allows for reservations and debt.
	return e.Start + int64(min(2*float64(l.Window)*max(float64(l.Capacity)/float64(l.N), 1), strategy.MaxSpan))
}

// appendCleared adds the record for a Reset or an Unban, unless all that was known before the epoch has lapsed.
func (v *server) appendCleared(list []*restoration, op *store.Op, e *epoch) []*restoration {
	expires, now := e.outdatedAt(&op.Counter.Limit, op.Verb == strategy.Unban), v.now()
	if expires <= now {
		return list
	}
	i := indexOf(list, op)
	if i < 0 {
		i, list = len(list), append(list, &restoration{Op: *op, intact: true})
	}
	r := list[i]
	if r.expires = max(r.expires, expires); op.Verb == strategy.Reset {
		r.usageAt, r.resetAt = now, now
	} else {
		r.banAt, r.unbanAt = now, now
	}
	return list
}

// restoreCleared tells the server at once of the resets and unbans that it may have lost,
// before another replica puts back what they cleared.
func (v *server) restoreCleared(e *epoch) {
	s := v.store
	q := s.queueOf(v.epochsKey)
	var ops []store.Op
	for i := range s.seen.parts {
		p := &s.seen.parts[i]
		p.mu.Lock()
		for id, sight := range p.keys {
			if max(sight.resetAt, sight.unbanAt) > sight.epoch.survivedUntil(e) {
				ops = append(ops, store.Op{Op: strategy.Op{Verb: strategy.Check}, Counter: sight.counter, Key: id.Key, Soft: true})
			}
		}
		p.mu.Unlock()
	}
	ops = slices.DeleteFunc(ops, func(op store.Op) bool { return s.queueOf(s.key(&op)) != q })
	for chunk := range slices.Chunk(ops, restoreChunk) {
		// A call restores its keys first. If a probe has found the new epoch, the circuit breaker is still open.
		for s.Apply(s.ctx, chunk, make([]strategy.Decision, len(chunk))) != nil {
			select {
			case <-s.ctx.Done():
				return
			case <-time.After(probeEvery):
			}
			if v.epoch.Load() != e { // The next epoch has begun again.
				return
			}
		}
	}
}

// restore does the restorations, and tries again where another replica has been quicker.
func (v *server) restore(ctx context.Context, q *queue, todo []*restoration, e *epoch) error {
	for _, r := range todo {
		r.swap.Keys = []string{v.store.driver.Key(r.Counter.Name()+restoredSuffix, r.Key)}
		if !r.intact {
			r.swap.Keys = append(r.swap.Keys, v.store.key(&r.Op))
		}
		r.swap.Values, r.swap.Now = make([]string, len(r.swap.Keys)), v.now()
	}
	for len(todo) > 0 {
		swaps, expected, wasLost := make([]*driver.Swap, len(todo)), make([][]string, len(todo)), make([]bool, len(todo))
		for i, r := range todo {
			wasLost[i] = r.plan(e)
			swaps[i], expected[i] = &r.swap, slices.Clone(r.swap.Values)
		}
		if err := v.store.volatile.Swap(ctx, q.shard, swaps); err != nil {
			return err
		}
		var again []*restoration
		for i, r := range todo {
			switch done := slices.Equal(r.swap.Values, expected[i]); {
			case done && !r.intact:
				v.restored(r, e, wasLost[i])
			case done:
			// Another goroutine may have restored the key meanwhile, and then released one of its slots.
			case r.intact || v.lost(&r.Op, e, r.leftBehind) != nil:
				again = append(again, r)
			}
		}
		todo = again
	}
	return nil
}

// restored notes that the server has what this process saw of the key.
func (v *server) restored(r *restoration, e *epoch, wasLost bool) {
	if wasLost && !r.moved {
		v.store.reportLoss(e)
	}
	p := v.store.seen.lock(IDOf(&r.Op))
	defer p.mu.Unlock()
	if sight := p.keys[IDOf(&r.Op)]; sight != nil && sight.epoch == r.seenIn {
		sight.epoch = e
	}
}
