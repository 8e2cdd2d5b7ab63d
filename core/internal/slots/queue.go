package slots

import (
	"container/list"
	"sync"
	"sync/atomic"

	"github.com/sluice/sluice/core/internal/counters"
)

// A place is one request's place in a line.
type place struct {
	want   *Want
	number int64 // from its arrival; negated if it goes ahead of earlier ones

	wake    chan struct{} // signalled when it is first and a slot may be free, or it is stale
	dropped chan struct{} // closed when a newcomer has pushed it out

	// lines.mu guards these.
	line    *line // nil once it has left
	flow    *flow
	element *list.Element
	stale   bool // its limit may have changed
}

func (p *place) signal() {
	select {
	case p.wake <- struct{}{}:
	default:
	}
}

// A line is the requests of one key that wait under equal limits. Requests with
// a higher limit have their own, since they can use a slot that these cannot.
type line struct {
	*order
	hall  *hall
	lane  int64
	woken *place // the first, when it was last told so
}

// A hall is the lines of one key.
type hall struct {
	key   counters.Key
	lines map[int64]*line // by lane
	// While some places are stale nobody takes a slot, or one that moves to another
	// line could overtake an earlier one that is about to.
	stale int
}

func (h *hall) wakeFirsts() {
	for _, l := range h.lines {
		l.woken = l.first()
		l.woken.signal()
	}
}

// A holder is one tenant of one key.
type holder struct {
	key    counters.Key
	tenant uint64
}

// lines holds the requests that wait. Only the first of a line asks the store.
type lines struct {
	waiting atomic.Int64 // in all lines, so that the lock is not taken while there are none

	mu     sync.Mutex
	byKey  map[counters.Key]*hall
	held   map[holder]int // slots in this process; no entry is 0
	serial int64          // the last number given out
}

// ahead returns how many requests a newcomer to the item's line would find waiting.
func (ls *lines) ahead(it *counters.Item, lane int64) int {
	if ls.waiting.Load() == 0 {
		return 0
	}
	ls.mu.Lock()
	defer ls.mu.Unlock()
	h := ls.byKey[it.CounterKey()]
	switch {
	case h == nil:
		return 0
	case h.lines[lane] != nil:
		return h.lines[lane].length
	}
	return h.stale
}

// join returns a place in w's line. If the line is full, or must not grow, its victim
// leaves. That may be the newcomer, and then join returns nil. The request's arrival is
// set in its first line, and ranks it in any later one.
func (ls *lines) join(w *Want, arrival *int64, mayGrow bool) *place {
	if w.Room == 0 {
		return nil
	}
	p := &place{want: w, wake: make(chan struct{}, 1), dropped: make(chan struct{})}
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if *arrival == 0 {
		ls.serial++
		*arrival = ls.serial
	}
	p.number = *arrival
	if w.NewestFirst {
		p.number = -p.number
	}
	ls.add(p)
	l := p.line
	if l.length > w.Room || !mayGrow {
		victim := p
		if w.Displaces() {
			victim = l.victim(w.Drop)
		}
		close(victim.dropped)
		ls.remove(victim)
	}
	l.wakeNewFirst() // a slot may have come free since it asked
	if p.line == nil {
		return nil
	}
	return p
}

func (ls *lines) add(p *place) {
	w, key := p.want, p.want.CounterKey()
	h := ls.byKey[key]
	if h == nil {
		h = &hall{key: key, lines: map[int64]*line{}}
		ls.byKey[key] = h
	}
	if h.lines[w.Lane] == nil {
		h.lines[w.Lane] = &line{order: newOrder(w.Drop), hall: h, lane: w.Lane}
	}
	p.line = h.lines[w.Lane]
	p.line.add(p, ls.held[holder{key, w.Tenant}])
	ls.waiting.Add(1)
}

func (ls *lines) remove(p *place) {
	l, h := p.line, p.line.hall
	l.remove(p)
	p.line = nil
	ls.waiting.Add(-1)
	if l.length == 0 {
		delete(h.lines, l.lane)
	}
	if len(h.lines) == 0 {
		delete(ls.byKey, h.key)
	}
	h.freshen(p)
}

// freshen notes that p is stale no longer.
func (h *hall) freshen(p *place) {
	if p.stale {
		p.stale = false
		h.stale--
		if h.stale == 0 {
			h.wakeFirsts()
		}
	}
}

// wakeNewFirst tells the first of the line that it is, unless it knows.
func (l *line) wakeNewFirst() {
	if l.length > 0 && l.first() != l.woken {
		l.woken = l.first()
		l.woken.signal()
	}
}

// leave gives up the place, if it is still held. If it has been served, its
// tenant's next turn comes after the others'.
func (ls *lines) leave(p *place, served bool) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	l := p.line
	if l == nil {
		return
	}
	if served {
		ls.serial++
		p.flow.turn = ls.serial
		l.fix(p.flow)
	}
	ls.remove(p)
	l.wakeNewFirst()
}

// review moves p to the line of its want's present lane, in which it keeps its number.
// It reports whether p is the one of that line that may ask for a slot.
func (ls *lines) review(p *place) (first bool) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	old := p.line
	if old == nil {
		return false
	}
	if old.lane != p.want.Lane {
		ls.remove(p)
		ls.add(p)
		old.wakeNewFirst()
		p.line.wakeNewFirst()
	}
	p.line.hall.freshen(p)
	return p.line.hall.stale == 0 && p.line.first() == p
}

// markStale has every request that waits ask for its limit again.
func (ls *lines) markStale() {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	for _, h := range ls.byKey {
		h.stale = 0
		for _, l := range h.lines {
			for p := range l.all {
				p.stale = true
				h.stale++
				p.signal()
			}
		}
	}
}

// countHeld adds n to the slots that a tenant holds.
func (ls *lines) countHeld(who holder, n int) {
	if who.tenant == 0 {
		return
	}
	ls.mu.Lock()
	defer ls.mu.Unlock()
	count(ls.held, who, n)
	if h := ls.byKey[who.key]; h != nil {
		for _, l := range h.lines {
			l.setHeld(who.tenant, ls.held[who])
			l.wakeNewFirst()
		}
	}
}

// released tells the first in each of a key's lines that the item has freed a slot.
func (ls *lines) released(it *counters.Item) {
	if ls.waiting.Load() == 0 {
		return
	}
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if h := ls.byKey[it.CounterKey()]; h != nil {
		h.wakeFirsts()
	}
}
