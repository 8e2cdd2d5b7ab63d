package remote

import (
	"sync"
	"sync/atomic"

	"github.com/sluice/sluice/core/internal/bounded"
	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/strategy"
)

const (
	seenParts    = 64
	maxSeenBytes = 128 << 20
	// sightingBytes is about what a sighting takes in its map, without its value.
	sightingBytes = 160
)

// seen has the exact state in which this process last saw each key. The limiters go on
// from it during an outage, and it is put back if a server loses it.
type seen struct {
	clock atomic.Uint64 // counts the answers that have been recorded
	bytes atomic.Int64
	parts [seenParts]seenPart
}

type seenPart struct {
	mu      sync.Mutex
	keys    map[ID]*sighting
	bytes   int
	sweepAt int // a number of keys
}

// A sighting is a key's state at one time. Times are on the server's clock.
type sighting struct {
	counter *store.Counter
	value   []byte
	used    float64
	at      int64
	// expires is when no state that this process knows the key to have had matters any more.
	expires int64
	// When this process last reset or unbanned the key, or 0.
	resetAt, unbanAt int64
	// slots has the identities of the slots that this process holds, and of a few that have lapsed.
	slots map[int64]bool

	recorded uint64 // on the clock of seen
	epoch    *epoch // of the server, or nil
}

func (t *seen) lock(i ID) *seenPart {
	p := &t.parts[i.Hash()%seenParts]
	p.mu.Lock()
	return p
}

// Seen sets state to the latest that the store has shown of op's key, and reports whether there is one.
func (s *Store) Seen(op *store.Op, state *strategy.State) bool {
	p := s.seen.lock(IDOf(op))
	defer p.mu.Unlock()
	sight := p.keys[IDOf(op)]
	if sight != nil {
		state.Decode(string(sight.value), op.Counter.Limit.Kind)
	}
	return sight != nil
}

// record notes the states that an answered call has left.
func (t *seen) record(c *call) {
	recorded, amends := t.clock.Add(1), false
	for i := range c.Steps {
		amends = amends || c.Steps[i].Verb.Amends()
	}
	for k, op := range c.keys {
		if op.Counter == heartbeatCounter || op.Counter == clearedCounter {
			continue
		}
		p := t.lock(IDOf(op))
		before := p.bytes
		if sight := p.update(c, k, amends); sight != nil {
			sight.recorded = recorded
		}
		if p.bytes != before {
			p.trim(c.Now)
			t.bytes.Add(int64(p.bytes - before))
		}
		p.mu.Unlock()
	}
}

// update takes in the state of the call's key k, and returns its sighting, or nil if it has changed none.
func (p *seenPart) update(c *call, k int, amends bool) *sighting {
	op, state := c.keys[k], &c.States[k]
	expires, resetAt, unbanAt := state.Expires(), int64(0), int64(0)
	if amends {
		resetAt, unbanAt = c.clearedAt(k, strategy.Reset), c.clearedAt(k, strategy.Unban)
	}
	if resetAt+unbanAt > 0 { // another process may remember the state that was cleared
		var old strategy.State
		old.Decode(c.Values[k], state.Kind)
		expires = max(expires, old.Expires(), c.epoch.outdatedAt(&op.Counter.Limit, unbanAt > 0))
	}
	sight := p.keys[IDOf(op)]
	switch {
	case sight == nil && expires <= c.Now:
		return nil
	case sight == nil:
		if p.keys == nil {
			p.keys = map[ID]*sighting{}
		}
		sight = new(sighting)
		p.keys[IDOf(op)], p.bytes = sight, p.bytes+sightingBytes
	}
	sight.resetAt, sight.unbanAt, sight.expires = max(sight.resetAt, resetAt), max(sight.unbanAt, unbanAt), max(sight.expires, expires)
	if state.Kind == strategy.Concurrency {
		sight.noteSlots(c, k)
	}
	// Of two calls that were out together, the later may be answered first.
	if sight.recorded > c.sent && (c.Now < sight.at || c.Now == sight.at && !amends && state.Used < sight.used) {
		return nil
	}
	p.bytes -= cap(sight.value)
	sight.value = state.Encode(sight.value[:0], state.Kind)
	p.bytes += cap(sight.value)
	sight.used, sight.at, sight.epoch = state.Used, c.Now, c.epoch
	if state.Changed || sight.counter == nil { // A bucket that another plan has only read must not be restored at that plan's rate.
		sight.counter = op.Counter
	}
	return sight
}

// noteSlots takes in the slots of the call's key k that this process has taken, renewed or released.
func (s *sighting) noteSlots(c *call, k int) {
	if log := c.States[k].Log; s.slots == nil || len(s.slots) > 2*len(log)+MaxWorkers*MaxBatchOps {
		held := map[int64]bool{}
		for _, slot := range log {
			if s.slots[slot.Count] {
				held[slot.Count] = true
			}
		}
		s.slots = held
	}
	results := c.Results
	for i := range c.Steps {
		switch step := &c.Steps[i]; {
		case step.Key != k:
		case results[0].Spent:
			s.slots[step.Receipt] = true
		case step.Verb.Returns():
			delete(s.slots, step.Receipt)
		}
		results = results[c.Steps[i].Times:]
	}
}

// clearedAt returns the call's time if it has done the verb to key k, and otherwise 0.
func (c *call) clearedAt(k int, verb strategy.Verb) int64 {
	for i := range c.Steps {
		if c.Steps[i].Key == k && c.Steps[i].Verb == verb {
			return c.Now
		}
	}
	return 0
}

// trim forgets the keys that have expired once their number has doubled, and then
// as many of the least used as it takes to stay within the part's memory.
func (p *seenPart) trim(now int64) {
	if len(p.keys) > p.sweepAt {
		for i, sight := range p.keys {
			if sight.expires <= now {
				p.forget(i)
			}
		}
		p.sweepAt = 2*len(p.keys) + 16
	}
	for p.bytes > maxSeenBytes/seenParts {
		victim, _ := bounded.Victim(p.keys, func(s *sighting) (float64, bool) { return s.worth(now), true })
		p.forget(victim)
	}
}

// worth is the share of its limit that the key has used. A ban or a reset is worth more than any share.
func (s *sighting) worth(now int64) float64 {
	var state strategy.State
	state.Decode(string(s.value), s.counter.Limit.Kind)
	switch {
	case s.expires <= now:
		return 0
	case state.Ban.End > now || s.resetAt+s.unbanAt > 0:
		return 2
	}
	return min(s.used/float64(max(s.counter.Limit.Capacity, 1)), 1)
}

func (p *seenPart) forget(i ID) {
	p.bytes -= sightingBytes + cap(p.keys[i].value)
	delete(p.keys, i)
}
