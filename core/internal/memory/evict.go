package memory

import "math"

// worth ranks keys for eviction: the share of the limit that is used, up to
// exhausted, and above that the keys that are worth more than any count.
type worth uint16

const (
	worthStep = 64 // a cell keeps a key's worth to this precision

	expired   worth = 0
	exhausted worth = 1022 * worthStep
	sheltered worth = exhausted + 1 // see owners.shelters
	banned    worth = exhausted + 2
	held      worth = 1023 * worthStep
)

const (
	// An eviction takes the least of sampleSize keys. It looks at up to
	// maxSample while the least has used half of its limit or more. It stops at
	// once for one that is as cheap as the cheapest of late, as a flood's are.
	sampleSize = 8
	maxSample  = 64
	// Bans gather in runs, as each takes the place of a lesser key beside others.
	maxBanRun = 512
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

// sampleFor returns how many keys of form f to see before taking one of this worth.
func sampleFor(least worth, f form) int {
	switch {
	case least < exhausted/2:
		return sampleSize
	case least == held:
		return math.MaxInt
	case least >= sheltered && f != spilled: // among spills, there may be nothing else
		return maxBanRun
	}
	return maxSample
}

// evict drops what victim finds, and reports whether it found one.
func (sh *shard) evict(key uint64, f form, keep worth, now int64) bool {
	i, ok := sh.victim(key, f, keep, now)
	if ok {
		sh.drop(i)
	}
	return ok
}

// victim returns the cell of a key of form f, or of any form if f is empty, that is
// worth less than keep, and counts it as evicted. It looks from where key will go,
// which is in the processor's cache already and keeps the table evenly filled.
func (sh *shard) victim(key uint64, f form, keep worth, now int64) (_ int, ok bool) {
	victim, least, seen, largest := 0, held, 0, sh.owners.largest()
	for n, i := 0, sh.home(key); n < len(sh.cells); n, i = n+1, sh.next(i) {
		c := &sh.cells[i]
		if c.key == 0 || f != empty && c.form() != f {
			continue
		}
		w := sh.worthAt(c, now)
		if owner := c.owner(); owner != largest && w != expired && sh.owners.shelters(owner, w, sh.count) {
			w = max(w, sheltered)
		}
		if w < least {
			victim, least = i, w
		}
		if seen++; least <= sh.cheap || seen >= sampleFor(least, f) {
			break
		}
	}
	if least >= keep {
		return 0, false
	}
	if least != expired {
		sh.evictions++
	}
	// It falls at once and rises slowly, so that no unlucky sample sets it.
	sh.cheap = min(least, sh.cheap+sh.cheap/16+1, exhausted/4)
	return victim, true
}
