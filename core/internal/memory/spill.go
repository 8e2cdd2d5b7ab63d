package memory

import (
	"unsafe"

	"github.com/sluice/sluice/core/strategy"
)

// A spill is a state that no cell or block can hold.
type spill struct {
	strategy.State
	bytes int // as counted in spillBytes
}

const spillSize = int(unsafe.Sizeof(spill{})) + 24 // and its places in spills and free

func spillBytes(s *strategy.State) int { return spillSize + cap(s.Log)*entrySize }

// newSpill keeps key's state, and returns its place in sh.spills.
func (sh *shard) newSpill(key uint64, s *strategy.State, now int64) (place int64) {
	sp := sh.spareSpill
	if sh.spareSpill = nil; sp == nil {
		sp = new(spill)
	}
	log := s.Log
	if s == &sh.state {
		log = append(sp.Log[:0], log...)
	}
	sp.State = *s
	sp.Log = log
	sp.bytes = spillBytes(&sp.State)
	sh.claim(spillPart, now)
	for sh.spillBytes+sp.bytes > sh.room(spillPart) {
		if !sh.evict(key, spilled, banned, now) && !sh.squeeze(now) && !sh.evict(key, spilled, held, now) {
			break
		}
	}
	sh.spillBytes += sp.bytes
	if n := len(sh.free); n > 0 {
		place, sh.free = int64(sh.free[n-1]), sh.free[:n-1]
		sh.spills[place] = sp
		return place
	}
	sh.spills = append(sh.spills, sp)
	return int64(len(sh.spills) - 1)
}
