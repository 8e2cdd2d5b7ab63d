package memory

import (
	"slices"

	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/strategy"
)

// inFlight stands for every counter with [store.Counter.InFlight] among the owners of a
// saved shard, where it has the first place. Only the bans of its keys are saved.
const inFlight = 0

// A journal lists the keys of a shard that have changed since they were last exported.
// A cell's listed bit keeps a busy key from being added again.
type journal struct {
	keys []uint64
	// overflowed says that keys has been given up, as nobody took them in time.
	overflowed bool
	changed    chan<- struct{}
}

// putAndList is put for a shard with a journal.
func (sh *shard) putAndList(i int, op *store.Op, s *strategy.State, w worth, now int64) {
	key, counter, lasts := identity(op), op.Counter.Hash(), true
	if op.Counter.InFlight {
		counter = inFlight
		lasts = s.Ban.Forget > now || op.Verb == strategy.Unban
	}
	wasListed := sh.cells[i].meta&listed != 0
	c := sh.put(i, key, counter, s, w, now)
	if lasts && !wasListed {
		sh.journal.add(key, 2*sh.maxBytes/cellSize)
	}
	if c != nil && (lasts || wasListed) {
		c.meta |= listed
	}
}

// add lists key, unless the list would grow past most.
func (j *journal) add(key uint64, most int) {
	if len(j.keys) >= most {
		// A key is listed again each time that it is dropped and comes back.
		slices.Sort(j.keys)
		j.keys = slices.Compact(j.keys)
		if len(j.keys) > most/2 {
			j.keys = nil
			j.overflowed = true
		}
	}
	if j.overflowed {
		return
	}
	if j.keys = append(j.keys, key); len(j.keys) == 1 {
		select {
		case j.changed <- struct{}{}:
		default:
		}
	}
}
