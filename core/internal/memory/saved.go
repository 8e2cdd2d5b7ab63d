package memory

import (
	"iter"
	"slices"
	"time"

	"github.com/sluice/sluice/core/strategy"
)

// Saved is a Store whose keys can be exported as they change, and imported into another.
// One goroutine at a time may export.
type Saved struct{ *Store }

// NewSaved is [New] for a store that is saved. Its default clock starts at start.
func NewSaved(size int64, clock func() time.Time, start time.Time) Saved {
	s := New(size, clock)
	s.startNanos = start.UnixNano()
	s.indexAt = 0
	s.changed = make(chan struct{}, 1)
	return Saved{s}
}

// A Record is one key, as it is saved. A key that has gone has the zero State.
type Record struct {
	Key     uint64 // see identity
	Counter uint64 // its hash, which matters only to eviction
	Share   uint16 // of the limit that is used, in 1022nds
	State   *strategy.State
}

// Changed returns a channel that has a value when there are changes to export.
func (s Saved) Changed() <-chan struct{} { return s.changed }

// Shards returns the number of parts in which the keys are exported.
func (s Saved) Shards() int { return len(s.shards) }

// locked yields each shard in [from, to) that is in use, under its lock.
func (s Saved) locked(from, to int) iter.Seq[*shard] {
	return func(yield func(*shard) bool) {
		for i := from; i < to; i++ {
			if sh := s.shards[i].shard.Load(); sh != nil {
				sh.mu.Lock()
				more := yield(sh)
				sh.mu.Unlock()
				if !more {
					return
				}
			}
		}
	}
}

// Import puts r in place of its key's state. It does not count as a change.
func (s Saved) Import(r Record, now int64) {
	sh := s.shard(int(r.Key) & (len(s.shards) - 1))
	sh.mu.Lock()
	defer sh.mu.Unlock()
	i, state := sh.load(r.Key, now)
	room := state.Log[:0]
	*state = *r.State
	state.Log = slices.Insert(room, 0, r.State.Log...)
	sh.put(i, r.Key, r.Counter, state, worth(min(r.Share, uint16(exhausted/worthStep)))*worthStep, now)
}

// ExportChanges calls export, under a shard's lock, with each key that has changed since the last
// call. It reports false if there were too many to remember. Then only exporting every shard, in
// place of all that went before, gives the true state.
func (s Saved) ExportChanges(export func(Record)) (complete bool) {
	complete = true
	for sh := range s.locked(0, len(s.shards)) {
		j := sh.journal
		for _, key := range j.keys {
			switch c := &sh.cells[sh.find(key)]; {
			case c.key == 0:
				export(Record{Key: key, State: sh.stateOf(c)})
			case c.meta&listed != 0 || c.owner() == inFlight:
				c.meta &^= listed
				export(sh.record(c))
			}
		}
		if j.overflowed {
			complete = false
			for i := range sh.cells {
				sh.cells[i].meta &^= listed
			}
		}
		if len(j.keys) < cap(j.keys)/4 {
			j.keys = nil // The memory for a burst is not kept.
		}
		j.keys = j.keys[:0]
		j.overflowed = false
	}
	return complete
}

// ExportShard calls export, under the shard's lock, with each of its keys that has not expired.
func (s Saved) ExportShard(i int, now int64, export func(Record)) {
	// In the table's own order, the keys would pile up at the start of a table that is
	// still growing, and importing them would take quadratic time.
	const stride = 61
	for sh := range s.locked(i, i+1) {
		for first := range stride {
			for n := first; n < len(sh.cells); n += stride {
				if c := &sh.cells[n]; c.expires() > now {
					if r := sh.record(c); r.State.Expires() > now {
						export(r)
					}
				}
			}
		}
	}
}

// record returns what is saved of the key in c. It is valid until the shard's next use.
func (sh *shard) record(c *cell) Record {
	r := Record{Key: c.key, Counter: sh.owners[c.owner()].counter, Share: uint16(c.worth() / worthStep), State: sh.stateOf(c)}
	if c.owner() == inFlight {
		sh.state = strategy.State{Ban: r.State.Ban}
		r.State, r.Share = &sh.state, 0
	}
	return r
}

// Sweep drops the expired keys of the shards that have not done so of late, or of all.
func (s Saved) Sweep(now int64, all bool) {
	for sh := range s.locked(0, len(s.shards)) {
		if all || now >= sh.sweepAt {
			sh.sweep(now)
		}
	}
}

// Size returns about the most bytes that the keys take when each has its state encoded, and
// overhead bytes more.
func (s Saved) Size(overhead int) (bytes int64) {
	const largestInCell = 25 + 8*maxFew
	for sh := range s.locked(0, len(s.shards)) {
		bytes += int64(sh.count*(overhead+largestInCell) + sh.arena.live*entrySize/2 + sh.spillBytes)
	}
	return bytes
}
