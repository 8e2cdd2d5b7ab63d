package memory

import "math/rand/v2"

const (
	sweepEvery = 60_000_000 // microseconds
	pageSize   = 8192       // large slices are allocated in whole pages
)

// The parts of a shard's memory.
const (
	tablePart = iota
	arenaPart
	spillPart
)

// parts returns the memory of the table, the arena and the spills.
func (sh *shard) parts() [3]int {
	return [3]int{len(sh.cells) * cellSize, cap(sh.arena.entries) * entrySize, sh.spillBytes}
}

func (sh *shard) bytes() int {
	parts := sh.parts()
	return parts[0] + parts[1] + parts[2]
}

// room returns how large a part may become. Each part that is in use is left an
// eighth of the shard, so that no flood of one kind shuts out another.
func (sh *shard) room(part int) int {
	return max(sh.spare(part), sh.maxBytes/8) / pageSize * pageSize
}

// spare returns what the other parts leave. A little is kept for the shard itself.
func (sh *shard) spare(part int) int {
	spare := sh.maxBytes - sh.maxBytes/32
	for other, bytes := range sh.parts() {
		if other != part && sh.needed[other] {
			spare -= max(bytes, sh.maxBytes/8)
		}
	}
	return spare
}

// claim takes a part's eighth back from the others, when it is first used.
func (sh *shard) claim(part int, now int64) {
	if sh.needed[part] {
		return
	}
	sh.needed[part] = true
	for sh.spare(part) < sh.maxBytes/8 {
		if !sh.squeeze(now) {
			return
		}
	}
}

// sweep drops expired keys and gives their memory back. It runs when a shard
// is used, so that no goroutine is needed and no request sweeps more than one.
func (sh *shard) sweep(now int64) {
	sh.sweepAt = now + sweepEvery
	if live := sh.live(now); live < sh.count {
		sh.rebuild(min(cellsFor(live), len(sh.cells)), now)
	}
	if cap(sh.arena.entries) > 4*sh.arena.live {
		sh.compact(2 * sh.arena.live)
	}
}

// makeRoom lets a full table take key, which belongs in the empty cell i, and
// returns its cell.
func (sh *shard) makeRoom(i int, key uint64, now int64) int {
	most := sh.room(tablePart) / cellSize
	if len(sh.cells) < most {
		if n := cellsFor(sh.live(now)); n < most*3/4 {
			sh.rebuild(n, now)
		} else {
			// From here on every new key must also evict, so it pays to stay emptier.
			sh.rebuild(most, now)
			sh.most = max(len(sh.cells)*2/3, sh.count+1)
		}
		return sh.find(key)
	}
	home := sh.home(key)
	switch victim, ok := sh.victim(key, empty, held, now); {
	case !ok:
		sh.rebuild(cellsFor(sh.count), now)
	case sh.distance(home, victim) < sh.distance(home, i): // key can be found there, so nothing need move
		sh.release(&sh.cells[victim])
		sh.count--
		return victim
	default:
		sh.drop(victim)
	}
	return sh.find(key)
}

// squeeze takes a quarter off the arena, or else off the table, so that no ban
// is evicted while lesser keys have memory. It reports whether it could.
func (sh *shard) squeeze(now int64) bool {
	thin := func(f form, enough func() bool) bool {
		for !enough() {
			if !sh.evict(rand.Uint64(), f, banned, now) {
				return false
			}
		}
		return true
	}
	parts, least := sh.parts(), sh.maxBytes/8
	if n := cap(sh.arena.entries) * 3 / 4; parts[arenaPart] > least && thin(logged, func() bool { return sh.arena.live <= n*3/4 }) {
		sh.compact(n)
		return true
	}
	n := parts[tablePart] * 3 / 4 / pageSize * pageSize / cellSize
	if n*cellSize >= least && thin(empty, func() bool { return sh.count < n*2/3 }) {
		sh.rebuild(n, now)
		return true
	}
	return false
}

func cellsFor(keys int) int { return max(keys*5/3+1, minCells) }

func (sh *shard) live(now int64) int {
	n := 0
	for i := range sh.cells {
		if sh.cells[i].expires() > now {
			n++
		}
	}
	return n
}

// rebuild moves the live keys into a new table of n cells.
func (sh *shard) rebuild(n int, now int64) {
	old := sh.cells
	sh.table = newTable(n)
	sh.handle.locate(sh.cells)
	for i := range old {
		if c := &old[i]; c.expires() > now {
			sh.cells[sh.find(c.key)] = *c
			sh.count++
		} else {
			sh.release(c)
		}
	}
	if sh.spillBytes == 0 {
		sh.spills, sh.free = nil, nil
	}
}
