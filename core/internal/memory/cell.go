package memory

import (
	"math"
	"unsafe"

	"github.com/sluice/sluice/core/strategy"
)

// A cell holds one key.
type cell struct {
	key  uint64 // 0 if the cell is empty
	a, b int64  // as its form says
	meta uint64 // expiry in milliseconds (44 bits), listed (1), worth (10), owner (6), form (3)
}

// listed is the bit of meta which says that the shard's journal has the key.
const listed = 1 << 19

const cellSize = int(unsafe.Sizeof(cell{}))

type form uint8

const (
	empty      form = iota
	bucket          // a is State.Used and b is State.At
	oneEntry        // a is the count and b the end
	fewEntries      // see pack
	logged          // a is the total count and b the block in shard.arena
	spilled         // a is the place in shard.spills
)

// inCell reports whether a key of this form has its cell and nothing else.
func (f form) inCell() bool { return bucket <= f && f <= fewEntries }

// set records all but the cell's key, contents, owner and listed bit.
func (c *cell) set(expires int64, w worth, f form) {
	c.meta = uint64(expires+999)/1000<<20 | uint64(w/worthStep)<<9 | c.meta&(listed|(maxOwners-1)<<3) | uint64(f)
}

func (c *cell) expires() int64 { return int64(c.meta>>20) * 1000 }
func (c *cell) worth() worth   { return max(worth(c.meta>>9)*worthStep, 1) }
func (c *cell) owner() int     { return int(c.meta >> 3 % maxOwners) }
func (c *cell) form() form     { return form(c.meta & 7) }

const maxFew = 4

// packs reports whether a log that expires then fits in a cell. Most clients'
// logs do: a few requests of cost 1, within 71 minutes of each other.
func packs(log []strategy.Entry, expires int64) bool {
	if len(log) > maxFew {
		return false
	}
	for _, e := range log {
		if e.Count != 1 || expires-e.End >= math.MaxUint32-1000 {
			return false
		}
	}
	return true
}

// pack puts the entries in a and b, the first in the lowest 32 bits. Each is its
// distance from just after the cell's expiry, and so never zero.
func (c *cell) pack(log []strategy.Entry) {
	var low, high uint64
	after := c.expires() + 1
	for i := len(log) - 1; i >= 0; i-- {
		low, high = low<<32|uint64(after-log[i].End), high<<32|low>>32
	}
	c.a, c.b = int64(low), int64(high)
}

// unpack appends to log what pack was given.
func (c *cell) unpack(log []strategy.Entry) []strategy.Entry {
	after := c.expires() + 1
	for low, high := uint64(c.a), uint64(c.b); low != 0; low, high = low>>32|high<<32, high>>32 {
		log = append(log, strategy.Entry{End: after - int64(uint32(low)), Count: 1})
	}
	return log
}
