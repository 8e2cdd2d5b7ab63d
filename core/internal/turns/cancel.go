package turns

import (
	"cmp"
	"slices"
	"time"

	"github.com/sluice/sluice/core/internal/counters"
	"github.com/sluice/sluice/core/strategy"
)

const (
	maxCancels = 1024 // in one batch
	// A request closes holes for others this many times, and leaves the rest to a goroutine.
	maxRounds = 4
)

// cancel gives up t, which the item has reserved. The item then reads as unspent,
// since a plain refund could make two turns coincide.
//
// A bucket can only take back its last turn, so the turns behind t each move up one,
// and the store is asked for the last of them. It refuses if a turn lies behind that
// this line does not know: another process's, or one that is about to join. t then
// stays as a hole, and the next cancellation offers it again.
//
// One request at a time makes the offers for its line, and the others return at once.
func (ls *Lines) cancel(t *turn, it *counters.Item) {
	spend := *it
	it.Result.Spent = false
	if !spend.Result.Spent {
		return
	}
	if t.length == 0 {
		_ = ls.counters.Complete(offer(&spend, t.receipt)) // after a failure it is written back
		return
	}
	ls.mu.Lock()
	l := t.line
	others := l.closing
	t.hole, l.closing, l.fresh = &spend, true, true
	ls.mu.Unlock()
	if !others {
		ls.closeHoles(l)
	}
}

func offer(spend *counters.Item, receipt int64) *counters.Item {
	return spend.Then(strategy.Op{Verb: strategy.Cancel, Cost: spend.Cost, Receipt: receipt})
}

// closeHoles offers the line's holes to the store, until no new ones come.
func (ls *Lines) closeHoles(l *line) {
	for range maxRounds {
		turns, offers := ls.offers(l)
		if offers == nil {
			return
		}
		var batch []*counters.Item
		for _, t := range turns {
			if offers[t] != nil {
				batch = append(batch, offers[t])
			}
		}
		_ = ls.counters.Complete(batch...) // after a failure, memory gives the verdicts or they are Unknown
		ls.moveUp(l, turns, offers)
	}
	go ls.closeHoles(l)
}

// offers returns the line's turns from the last to the first, and an offer for each
// hole, as if those behind it have been taken. If none is due, the closing is over.
func (ls *Lines) offers(l *line) ([]*turn, map[*turn]*counters.Item) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if l.closing = l.fresh; !l.closing {
		return nil, nil
	}
	l.fresh = false
	turns := slices.SortedFunc(slices.Values(l.turns), func(a, b *turn) int { return cmp.Compare(b.end(), a.end()) })
	offers := map[*turn]*counters.Item{}
	var behind time.Duration
	for _, t := range turns {
		switch {
		case t.hole == nil || t.inDoubt:
			behind += t.length
		case len(offers) == maxCancels:
			l.fresh = true
		default:
			offers[t] = offer(t.hole, t.receipt+(behind-t.shift).Microseconds())
		}
	}
	return turns, offers
}

// moveUp closes the holes that the store has taken back.
func (ls *Lines) moveUp(l *line, turns []*turn, offers map[*turn]*counters.Item) {
	taken := func(t *turn) bool { return offers[t] != nil && offers[t].Result.Verdict == strategy.Allowed }
	ls.mu.Lock()
	defer ls.mu.Unlock()
	var freed time.Duration
	for _, t := range slices.Backward(turns) {
		t.inDoubt = t.inDoubt || offers[t] != nil && offers[t].Result.Verdict == strategy.Unknown
		if taken(t) {
			freed += t.length
		} else if freed > 0 {
			t.shift += freed
			select {
			case t.moved <- struct{}{}:
			default:
			}
		}
	}
	l.turns = slices.DeleteFunc(l.turns, taken)
	if freed == 0 && len(offers) == maxCancels {
		l.fresh = false // the holes before these would be refused too
	}
}
