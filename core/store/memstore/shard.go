package memstore

import (
	"encoding/binary"
	"math"
	"sync"
	"unsafe"

	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/strategy"
)

// A shard is a part of the store under one lock. A bucket, or a window with
// one entry, lies in its table cell. Larger states spill into a list.
type shard struct {
	mu sync.Mutex
	table
	sweepAt int64

	// The state being worked on, if it is not a spilled one.
	state   strategy.State
	entries [2]strategy.Entry

	spills     []*spill
	free       []int // unused places in spills
	spillBytes int
	maxBytes   int
	evictions  uint64
}

type spill struct {
	strategy.State
	key   uint64
	bytes int // as counted in spillBytes
}

const (
	spillSize = int(unsafe.Sizeof(spill{})) + 24 // and its places in spills and free
	entrySize = int(unsafe.Sizeof(strategy.Entry{}))
)

func newShard(maxBytes int) *shard {
	return &shard{table: newTable(minCells), maxBytes: maxBytes}
}

func (sh *shard) bytes() int { return len(sh.cells)*cellSize + sh.spillBytes }

// identity returns the nonzero number that a key's cell holds.
func identity(op *store.Op) uint64 {
	return max(binary.LittleEndian.Uint64(op.Key[:])^op.Counter.Hash(), 1)
}

func (sh *shard) admits(op *store.Op, now int64) bool {
	if op.Soft || op.Verb > strategy.Check {
		return true
	}
	_, state := sh.load(op, now)
	verdict, _ := strategy.Judge(state, &op.Counter.Limit, &op.Op, now)
	return verdict == strategy.Allowed
}

func (sh *shard) apply(op *store.Op, now int64, commit bool, d *strategy.Decision) {
	i, state := sh.load(op, now)
	if strategy.Apply(state, &op.Counter.Limit, &op.Op, now, commit, d) {
		sh.save(i, op, state, now, d.Used)
	}
}

// load returns the state of op's key, and the cell that it has or would take.
// Both hold until the next load.
func (sh *shard) load(op *store.Op, now int64) (int, *strategy.State) {
	if now >= sh.sweepAt {
		sh.sweep(now)
	}
	i := sh.find(identity(op))
	c := &sh.cells[i]
	if c.form() == spilled {
		return i, &sh.spills[c.a].State
	}
	s := &sh.state
	s.Used, s.At, s.Until, s.Heat, s.Ban, s.Log = 0, 0, 0, 0, strategy.BanState{}, sh.entries[:0]
	switch c.form() {
	case bucket:
		s.Used, s.At, s.Until = math.Float64frombits(uint64(c.a)), c.b, c.expires()
	case oneEntry:
		s.Used, s.Log = float64(c.a), append(s.Log, strategy.Entry{Count: c.a, End: c.b})
	}
	return i, s
}

// save writes back what load returned.
func (sh *shard) save(i int, op *store.Op, s *strategy.State, now, used int64) {
	expires := s.Expires()
	if expires <= now {
		if sh.cells[i].key != 0 {
			sh.drop(i)
		}
		return
	}
	key := identity(op)
	if sh.cells[i].key == 0 {
		if sh.full() {
			sh.makeRoom(key, now)
			i = sh.find(key)
		}
		sh.count++
	}
	c, limit := &sh.cells[i], &op.Counter.Limit
	worth := share(used, limit.Capacity)
	if limit.Kind == strategy.Concurrency && used > 0 {
		worth = held
	}
	simple := s == &sh.state && s.Heat == 0 && s.Ban.Forget == 0 && limit.Kind != strategy.Concurrency
	switch {
	case simple && len(s.Log) == 0:
		*c = cell{key, int64(math.Float64bits(s.Used)), s.At, meta(expires, worth, bucket)}
	case simple && len(s.Log) == 1:
		*c = cell{key, s.Log[0].Count, s.Log[0].End, meta(expires, worth, oneEntry)}
	default:
		place := c.a
		if s == &sh.state {
			place = sh.spill(key)
		}
		*c = cell{key, place, 0, meta(expires, worth, spilled)}
		sh.account(sh.spills[place], now)
	}
}

// spill moves the working state into the list, and returns its place.
func (sh *shard) spill(key uint64) int64 {
	sp := &spill{State: sh.state, key: key}
	sp.Log = append(make([]strategy.Entry, 0, 4), sp.Log...)
	if n := len(sh.free); n > 0 {
		place := sh.free[n-1]
		sh.free, sh.spills[place] = sh.free[:n-1], sp
		return int64(place)
	}
	sh.spills = append(sh.spills, sp)
	return int64(len(sh.spills) - 1)
}

// account counts a spilled state's memory, and evicts others to pay for it.
func (sh *shard) account(sp *spill, now int64) {
	if bytes := spillSize + cap(sp.Log)*entrySize; bytes != sp.bytes {
		sh.spillBytes += bytes - sp.bytes
		sp.bytes = bytes
		for sh.bytes() > sh.maxBytes {
			if !sh.evictSpill(sp.key, now) {
				break
			}
		}
	}
}

// drop forgets the key in cell i.
func (sh *shard) drop(i int) {
	sh.release(&sh.cells[i])
	sh.remove(i)
}

// release frees what a cell has spilled.
func (sh *shard) release(c *cell) {
	if c.form() == spilled {
		sh.spillBytes -= sh.spills[c.a].bytes
		sh.spills[c.a], sh.free = nil, append(sh.free, int(c.a))
	}
}
