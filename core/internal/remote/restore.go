package remote

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/store/driver"
	"github.com/sluice/sluice/core/strategy"
)

// Several replicas may each know another state of a key that a server has lost. Beside the key,
// a record says what has been put back and how recent that was. A replica with a later state puts
// that in its place, so nothing counts twice, and what was spent since the loss stays on top.

const (
	restoredSuffix = ":restored"
	restoreChunk   = 64 // keys in one round trip in the background
)

// A restoredRecord is the value beside a key. Times are on the server's clock.
type restoredRecord struct {
	Epoch string `json:"epoch"`
	// When the usage and the ban in State were seen.
	UsageAt int64  `json:"usage_at"`
	BanAt   int64  `json:"ban_at"`
	State   []byte `json:"state"`
	Expires int64  `json:"expires"`
}

// A restoration puts back one key.
type restoration struct {
	store.Op // its key and counter
	swap     driver.Swap

	state          strategy.State
	usageAt, banAt int64 // when those parts of it were seen, or 0 to leave one alone
	expires        int64
	// The server may lack the reset or the unban that these parts have had.
	wasReset, wasUnbanned bool
	moved                 bool // the key was seen on another shard
	// intact says that the server has not lost the key. It is about to be cleared, and only the record is written.
	intact bool
}

// restoreFor puts back what the server may have lost of the jobs' keys. It also keeps other
// replicas from later putting back what the jobs are about to clear.
func (v *server) restoreFor(ctx context.Context, q *queue, jobs []*job, e *epoch) error {
	var lost, cleared []*restoration
	isolated := q.layout.Load().Isolated
	for _, j := range jobs {
		for i := range j.ops {
			op := &j.ops[i]
			if (v.changed.Load() || isolated) && !slices.ContainsFunc(lost, func(r *restoration) bool { return IDOf(&r.Op) == IDOf(op) }) {
				if r := v.lost(op, e, isolated); r != nil {
					lost = append(lost, r)
				}
			}
			if isClear(op) {
				cleared = v.appendCleared(cleared, op, e)
			}
		}
	}
	if err := v.restore(ctx, q, lost, e); err != nil {
		return err
	}
	return v.restore(ctx, q, cleared, e)
}

// lost returns the restoration of op's key, or nil if the server has all that this process saw of it.
func (v *server) lost(op *store.Op, e *epoch, isolated bool) *restoration {
	p := v.store.seen.lock(IDOf(op))
	sight := p.keys[IDOf(op)]
	moved := isolated && sight != nil && sight.epoch != nil && sight.epoch.server != v
	if sight == nil || !moved && sight.at < sight.epoch.survivedUntil(e) || sight.expires <= v.now() {
		p.mu.Unlock()
		return nil
	}
	survived := sight.epoch.survivedUntil(e)
	r := &restoration{
		Op: store.Op{Counter: sight.counter, Key: op.Key}, usageAt: sight.at, banAt: sight.at, expires: sight.expires,
		wasReset: sight.resetAt > survived, wasUnbanned: sight.unbanAt > survived, moved: moved,
	}
	r.state.Decode(string(sight.value), sight.counter.Limit.Kind)
	resetAt, unbanAt := sight.resetAt, sight.unbanAt
	p.mu.Unlock()

	key := v.store.key(op)
	if at := v.clearedAt(key, strategy.Reset); at >= r.usageAt && at > resetAt {
		r.state, r.usageAt, r.wasReset = strategy.State{Ban: r.state.Ban}, at, at > survived
	}
	if at := v.clearedAt(key, strategy.Unban); at >= r.banAt && at > unbanAt {
		r.state.Ban, r.banAt, r.wasUnbanned = strategy.BanState{}, at, at > survived
	}
	return r
}

// appendCleared adds the record for a Reset or an Unban, unless all that was known before the epoch has lapsed.
func (v *server) appendCleared(list []*restoration, op *store.Op, e *epoch) []*restoration {
	limit, now := &op.Counter.Limit, v.now()
	life := markerLife
	if op.Verb == strategy.Reset && limit.N > 0 { // twice the time to refill, which allows for reservations and debt
		life = int64(min(2*float64(limit.Window)*max(float64(limit.Capacity)/float64(limit.N), 1), strategy.MaxSpan))
	}
	if e.Start+life <= now {
		return list
	}
	i := slices.IndexFunc(list, func(r *restoration) bool { return IDOf(&r.Op) == IDOf(op) })
	if i < 0 {
		i, list = len(list), append(list, &restoration{Op: *op, intact: true})
	}
	r := list[i]
	if r.expires = max(r.expires, e.Start+life); op.Verb == strategy.Reset {
		r.usageAt = now
	} else {
		r.banAt = now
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
		// A call restores its keys first. After a failure, each is restored when it is next decided on.
		if s.Apply(s.ctx, chunk, make([]strategy.Decision, len(chunk))) != nil {
			return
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
		swaps, expected, changes := make([]*driver.Swap, len(todo)), make([][]string, len(todo)), make([]bool, len(todo))
		for i, r := range todo {
			changes[i] = r.plan(e)
			swaps[i], expected[i] = &r.swap, slices.Clone(r.swap.Values)
		}
		if err := v.store.volatile.Swap(ctx, q.shard, swaps); err != nil {
			return err
		}
		var again []*restoration
		for i, r := range todo {
			if !slices.Equal(r.swap.Values, expected[i]) {
				again = append(again, r)
			} else if !r.intact {
				v.restored(r, e, changes[i])
			}
		}
		todo = again
	}
	return nil
}

// restored notes that the server has what this process saw of the key.
func (v *server) restored(r *restoration, e *epoch, changed bool) {
	if changed && !r.moved {
		v.store.reportLoss(e)
	}
	p := v.store.seen.lock(IDOf(&r.Op))
	defer p.mu.Unlock()
	if sight := p.keys[IDOf(&r.Op)]; sight != nil {
		sight.epoch = e
	}
}

// plan sets the writes for the values that the swap expects, and reports whether they change what the key has used, or its ban.
func (r *restoration) plan(e *epoch) (changes bool) {
	limit, now := &r.Counter.Limit, r.swap.Now
	var record restoredRecord
	_ = json.Unmarshal([]byte(r.swap.Values[0]), &record) // anything else reads as no record
	var base, current strategy.State
	if !r.intact {
		current.Decode(r.swap.Values[1], limit.Kind)
	}
	usedBefore, banBefore := usage(&current, limit, now)

	// base is the part of the current state that stems from before the loss.
	mayHaveSurvived := record.Epoch != e.ID && !e.Empty || r.moved
	if mayHaveSurvived && !r.intact {
		base.Decode(r.swap.Values[1], limit.Kind)
	} else if record.Epoch == e.ID {
		base.Decode(string(record.State), limit.Kind)
	}
	if r.usageAt > record.UsageAt || r.usageAt == record.UsageAt && (r.intact || r.wasReset) {
		if mayHaveSurvived && !r.wasReset {
			current.Raise(limit, now, &r.state)
			base.Raise(limit, now, &r.state)
		} else {
			current.Subtract(limit, now, &base)
			current.Add(limit, now, &r.state)
			base = strategy.State{Ban: base.Ban}
			base.Add(limit, now, &r.state)
		}
		record.UsageAt = r.usageAt
	}
	if r.banAt > record.BanAt || r.banAt == record.BanAt && (r.intact || r.wasUnbanned) {
		if current.Ban == base.Ban && (!mayHaveSurvived || r.wasUnbanned) {
			current.Ban = strategy.BanState{}
		}
		current.Ban.Raise(r.state.Ban)
		base.Ban, record.BanAt = r.state.Ban, r.banAt
	}

	record.Epoch, record.State, record.Expires = e.ID, base.Encode(nil, limit.Kind), max(record.Expires, r.expires)
	text, _ := json.Marshal(record) // it fails on no such value
	r.swap.Writes = []driver.Write{{Value: text, Expires: record.Expires}}
	if !r.intact {
		r.swap.Writes = append(r.swap.Writes, driver.Write{Value: current.Encode(nil, limit.Kind), Expires: current.Expires()})
	}
	used, ban := usage(&current, limit, now)
	return used != usedBefore || ban != banBefore
}

// usage returns what a key has used, and how long its ban has to go.
func usage(s *strategy.State, limit *strategy.Limit, now int64) (used, ban int64) {
	var d strategy.Decision
	strategy.Apply(s, limit, &strategy.Op{Verb: strategy.Check}, now, false, &d)
	return d.Used, d.Ban
}
