package memstore

import "math/rand/v2"

// worth ranks keys for eviction: the share of the limit that is used, up to
// exhausted, and above that the keys that are worth more than any count.
type worth uint16

const (
	expired   worth = 0
	exhausted worth = 1<<16 - 3
	banned    worth = 1<<16 - 2
	held      worth = 1<<16 - 1
)

const (
	sweepEvery = 60_000_000 // microseconds

	// An eviction takes the least of sampleSize keys. It looks at up to
	// maxSample while the least has used half of its limit or more.
	sampleSize = 8
	maxSample  = 256
)

func share(used, capacity int64) worth {
	if used >= capacity {
		return exhausted
	}
	return 1 + worth(float32(used)/float32(capacity)*float32(exhausted-2))
}

// worthAt returns what the key in c is worth now.
func (sh *shard) worthAt(c *cell, now int64) worth {
	w, end := c.worth(), c.expires()
	switch {
	case end <= now:
		return expired
	case c.form() == bucket && now > c.b:
		return 1 + worth(float32(w-1)*float32(end-now)/float32(end-c.b))
	case c.form() == spilled && w != held && sh.spills[c.a].Ban.End > now:
		return banned
	}
	return w
}

// sweep drops expired keys and gives their memory back. It runs when a shard
// is used, so that no goroutine is needed and no request sweeps more than one.
func (sh *shard) sweep(now int64) {
	sh.sweepAt = now + sweepEvery
	if live := sh.live(now); live < sh.count {
		sh.rebuild(min(cellsFor(live), len(sh.cells)), now)
	}
}

// makeRoom lets a full table take key. The table may have half of the shard's
// memory; the rest is for spilled states.
func (sh *shard) makeRoom(key uint64, now int64) {
	most := min(sh.maxBytes/2, sh.maxBytes-sh.spillBytes) / cellSize
	if most -= most % (8192 / cellSize); len(sh.cells) < most { // whole pages, as they are allocated
		sh.rebuild(min(cellsFor(sh.live(now)), most), now)
	} else if !sh.evictNear(key, now) {
		sh.rebuild(cellsFor(sh.count), now)
	}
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

// A sample finds the key to evict.
type sample struct {
	cell, seen int
	least      worth
}

// add considers cell i, and reports whether the sample is large enough.
func (s *sample) add(i int, w worth) bool {
	if w < s.least {
		s.cell, s.least = i, w
	}
	s.seen++
	return s.least == expired ||
		s.seen >= sampleSize && s.least < exhausted/2 ||
		s.seen >= maxSample && s.least < held
}

// evictNear evicts a key from where key will go, which is in the processor's
// cache already and keeps the table evenly filled.
func (sh *shard) evictNear(key uint64, now int64) bool {
	s := sample{least: held}
	i := sh.home(key)
	for range sh.cells {
		if c := &sh.cells[i]; c.key != 0 && s.add(i, sh.worthAt(c, now)) {
			break
		}
		i = sh.next(i)
	}
	return sh.evict(s)
}

// evictSpill evicts a key with a spilled state, other than keep.
func (sh *shard) evictSpill(keep uint64, now int64) bool {
	s := sample{least: held}
	start := rand.IntN(len(sh.spills))
	for n := range sh.spills {
		if sp := sh.spills[(start+n)%len(sh.spills)]; sp != nil && sp.key != keep {
			if i := sh.find(sp.key); s.add(i, sh.worthAt(&sh.cells[i], now)) {
				break
			}
		}
	}
	return sh.evict(s)
}

func (sh *shard) evict(s sample) bool {
	if s.least == held {
		return false
	}
	if s.least != expired {
		sh.evictions++
	}
	sh.drop(s.cell)
	return true
}
