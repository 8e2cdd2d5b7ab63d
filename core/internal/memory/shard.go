package memory

import (
	"encoding/binary"
	"math"
	"sync"

	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/strategy"
)

// A shard is a part of the store under one lock. A bucket, or a window with few
// entries, lies in its table cell, and a longer log in the arena. Only the rare
// states, with a ban, heat, slots or the mark of a reset, spill into a list that has pointers.
type shard struct {
	mu sync.Mutex
	table
	sweepAt int64
	journal *journal // nil unless the store is saved
	// ownerRoom keeps the usual number of owners in the cache lines that are prefetched.
	owners    owners
	ownerRoom [2]owner

	// The state being worked on, unless that is a spilled one.
	state   strategy.State
	entries [maxFew + 1]strategy.Entry

	arena      arena
	handle     *handle
	spills     []*spill
	spareSpill *spill // a small one that was dropped, as a key's is whenever its slots are all free
	free       []int  // unused places in spills
	spillBytes int
	maxBytes   int
	needed     [3]bool // which of the parts have ever been used
	evictions  uint64
	cheap      worth // a key worth no more is evicted on sight
}

func newShard(maxBytes int, h *handle, changed chan<- struct{}) *shard {
	sh := &shard{table: newTable(minCells), maxBytes: maxBytes, needed: [3]bool{tablePart: true}, handle: h}
	sh.owners = sh.ownerRoom[:0]
	if changed != nil {
		sh.journal = &journal{changed: changed}
		sh.owners.add(inFlight) // It takes the first place, and this count keeps it there.
	}
	return sh
}

// identity returns the nonzero number that a key's cell holds. Its low 16 bits
// are the digest's own. It belongs to file format 1.
func identity(op *store.Op) uint64 {
	return max(binary.LittleEndian.Uint64(op.Key[:])^op.Counter.Hash()<<16, 1)
}

func (sh *shard) admits(op *store.Op, now int64) bool {
	if !op.Decides() {
		return true
	}
	i, state := sh.load(identity(op), now)
	verdict, _ := strategy.Judge(state, &op.Counter.Limit, &op.Op, now)
	sh.unload(i)
	return verdict == strategy.Allowed
}

func (sh *shard) apply(op *store.Op, now int64, commit bool, d *strategy.Decision) {
	i, state := sh.load(identity(op), now)
	if strategy.Apply(state, &op.Counter.Limit, &op.Op, now, commit, d) {
		sh.save(i, op, state, now, d.Used)
	} else {
		sh.unload(i)
	}
}

// load returns the state of a key, and the cell that it has or would take.
// A save or an unload must follow.
func (sh *shard) load(key uint64, now int64) (int, *strategy.State) {
	if now >= sh.sweepAt {
		sh.sweep(now)
	}
	i := sh.find(key)
	return i, sh.stateOf(&sh.cells[i])
}

// stateOf returns the state in c. It is valid until the next call.
func (sh *shard) stateOf(c *cell) *strategy.State {
	s := &sh.state
	s.Used, s.At, s.Until, s.Heat, s.Ban, s.Log = 0, 0, 0, 0, strategy.BanState{}, sh.entries[:0]
	switch c.form() {
	case bucket:
		s.Used, s.At, s.Until = math.Float64frombits(uint64(c.a)), c.b, c.expires()
	case oneEntry:
		s.Used, s.Log = float64(c.a), append(s.Log, strategy.Entry{Count: c.a, End: c.b})
	case fewEntries:
		s.Log = c.unpack(s.Log)
		s.Used = float64(len(s.Log))
	case logged:
		s.Used, s.Log = float64(c.a), sh.arena.log(block(c.b))
	case spilled:
		s = &sh.spills[c.a].State
	}
	return s
}

// unload notes what a strategy has trimmed from a log, where it lies.
func (sh *shard) unload(i int) {
	if c := &sh.cells[i]; c.form() == logged {
		c.a, c.b = int64(sh.state.Used), int64(block(c.b).withLength(len(sh.state.Log)))
	}
}

// save writes back what load returned.
func (sh *shard) save(i int, op *store.Op, s *strategy.State, now, used int64) {
	limit := &op.Counter.Limit
	w := share(used, limit.Capacity)
	if limit.Kind == strategy.Concurrency && used > 0 {
		w = held
	}
	if sh.journal != nil {
		sh.putAndList(i, op, s, w, now)
	} else {
		sh.put(i, identity(op), op.Counter.Hash(), s, w, now)
	}
}

// put keeps s as the state of a counter's key, which has or would take cell i. It returns
// the key's cell, or nil if s has expired.
func (sh *shard) put(i int, key, counter uint64, s *strategy.State, w worth, now int64) *cell {
	c := &sh.cells[i]
	expires, was := s.Expires(), c.form()
	form := logged
	switch {
	case expires <= now:
		form = empty
	case w == held || s.Heat != 0 || s.Ban.Forget > now || s.Until > now && len(s.Log) > 0:
		form = spilled
	case len(s.Log) == 0:
		form = bucket
	case was == logged: // it stays, or a log near the border would move at every request
	case len(s.Log) == 1:
		form = oneEntry
	case packs(s.Log, expires):
		form = fewEntries
	}
	if !sh.holds(c, form, s) {
		if was != empty {
			sh.drop(i)
			i = sh.find(key)
		}
		if form == empty {
			return nil
		}
		c = sh.insert(i, key, counter, form, s, now)
	}
	c.set(expires, w, form)
	switch form {
	case bucket:
		c.a, c.b = int64(math.Float64bits(s.Used)), s.At
	case oneEntry:
		c.a, c.b = s.Log[0].Count, s.Log[0].End
	case fewEntries:
		c.pack(s.Log)
	case logged:
		c.a, c.b = int64(s.Used), int64(block(c.b).withLength(len(s.Log)))
	}
	return c
}

// holds reports whether c has the memory that s needs in form f.
func (sh *shard) holds(c *cell, f form, s *strategy.State) bool {
	switch was := c.form(); {
	case f == logged && was == logged:
		return len(s.Log) < block(c.b).size() // with room for one more, appending allocates nothing
	case f == spilled && was == spilled:
		return spillBytes(s) == sh.spills[c.a].bytes
	default:
		return f.inCell() && was.inCell()
	}
}

// insert returns a cell for a counter's key, which belongs in the empty cell i, with the
// memory that s needs outside it.
func (sh *shard) insert(i int, key, counter uint64, f form, s *strategy.State, now int64) *cell {
	var a, b int64
	switch f { // making room for these may move cells
	case logged:
		b = int64(sh.newBlock(key, s.Log, now))
		i = sh.find(key)
	case spilled:
		a = sh.newSpill(key, s, now)
		i = sh.find(key)
	}
	if sh.full() {
		i = sh.makeRoom(i, key, now)
	}
	sh.cells[i] = cell{key: key, a: a, b: b, meta: uint64(sh.owners.add(counter)) << 3}
	sh.count++
	return &sh.cells[i]
}

// drop forgets the key in cell i.
func (sh *shard) drop(i int) {
	sh.release(&sh.cells[i])
	sh.remove(i)
}

// release frees what a cell has outside the table.
func (sh *shard) release(c *cell) {
	if c.key != 0 {
		sh.owners[c.owner()].keys--
	}
	switch c.form() {
	case logged:
		sh.arena.live -= block(c.b).size()
	case spilled:
		sh.spillBytes -= sh.spills[c.a].bytes
		if cap(sh.spills[c.a].Log) <= 1 {
			sh.spareSpill = sh.spills[c.a]
		}
		sh.spills[c.a], sh.free = nil, append(sh.free, int(c.a))
	}
}
