package memory

import (
	"unsafe"

	"github.com/sluice/sluice/core/strategy"
)

const entrySize = int(unsafe.Sizeof(strategy.Entry{}))

// An arena holds a shard's logs, in blocks of one slice. New blocks go at the
// end, and when that is reached, those in use are copied to a new slice.
type arena struct {
	entries []strategy.Entry // its length is what has been handed out
	live    int              // of that, what is still in use
}

// A block is a log's place in the arena: its start (32 bits), size (16) and length (16).
type block int64

func (b block) start() int             { return int(b >> 32) }
func (b block) size() int              { return int(uint16(b >> 16)) }
func (b block) withLength(n int) block { return b&^0xffff | block(n) }

func (a *arena) log(b block) []strategy.Entry {
	return a.entries[b.start() : b.start()+int(uint16(b)) : b.start()+b.size()]
}

// put copies log into a new block, for which there is room.
func (a *arena) put(log []strategy.Entry, size int) block {
	start := len(a.entries)
	a.entries, a.live = a.entries[:start+size], a.live+size
	copy(a.entries[start:], log)
	return block(start)<<32 | block(size)<<16 | block(len(log))
}

// newBlock copies key's log into the arena, with room to grow. A quarter of
// the arena is kept free, so that it is seldom copied.
func (sh *shard) newBlock(key uint64, log []strategy.Entry, now int64) block {
	a, size := &sh.arena, len(log)+len(log)/2+3
	sh.claim(arenaPart, now)
	most := sh.room(arenaPart) / entrySize
	for a.live+size > most/4*3 {
		if !sh.evict(key, logged, held, now) {
			break
		}
	}
	if need := a.live + size; len(a.entries)+size > cap(a.entries) {
		sh.compact(max(min(2*need, most), need))
	}
	return a.put(log, size)
}

// compact moves the blocks in use into a new arena of n entries.
func (sh *shard) compact(n int) {
	old := sh.arena
	sh.arena = arena{entries: make([]strategy.Entry, 0, n)}
	for i := range sh.cells {
		if c := &sh.cells[i]; c.form() == logged {
			c.b = int64(sh.arena.put(old.log(block(c.b)), block(c.b).size()))
		}
	}
}
