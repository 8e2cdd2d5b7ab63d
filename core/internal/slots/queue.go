package slots

import (
	"container/list"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/core/internal/counters"
	"github.com/sluice/sluice/core/store"
)

// A Queue says how requests wait for the slots of one limit. Each key has a line of its own.
type Queue struct {
	// Capacity is asked before each try for a slot.
	Capacity Capacity
	// NewOrder makes the order of one line.
	NewOrder func() Order
	// Room is how many requests of one key may wait. If it is 0, none does.
	Room int
	// Drop makes a full line refuse the order's victim, and not the newcomer.
	Drop bool
	// Patience is the longest wait, or 0 for no bound.
	Patience time.Duration
}

// A Capacity says how many slots a key has at present.
type Capacity interface {
	// Counter returns the counter of that many slots. Its name does not change.
	Counter() *store.Counter
}

// Fixed returns a capacity that never changes.
func Fixed(counter *store.Counter) Capacity { return fixed{counter} }

type fixed struct{ counter *store.Counter }

func (f fixed) Counter() *store.Counter { return f.counter }

// An Order decides who in a line goes next. It is used under a lock.
type Order interface {
	Add(*Place)
	Remove(*Place)
	// First returns the place that gets the next slot, and Victim the one to drop.
	// The line is not empty.
	First() *Place
	Victim() *Place
}

// ByArrival returns the order in which the oldest is first served, and first dropped.
func ByArrival() Order { return &arrival{elements: map[*Place]*list.Element{}} }

type arrival struct {
	places   list.List
	elements map[*Place]*list.Element
}

func (a *arrival) Add(p *Place) { a.elements[p] = a.places.PushBack(p) }

func (a *arrival) Remove(p *Place) {
	a.places.Remove(a.elements[p])
	delete(a.elements, p)
}

func (a *arrival) First() *Place  { return a.places.Front().Value.(*Place) }
func (a *arrival) Victim() *Place { return a.First() }

// A Place is one request's place in a line.
type Place struct {
	Want *Want

	wake    chan struct{} // signalled when it is first and a slot may be free
	dropped chan struct{} // closed when a newcomer has pushed it out
	line    *line         // nil once it has left
}

type line struct {
	key    counters.Key
	order  Order
	length int
}

// lines holds the requests that wait. Only the first of a line asks the store.
type lines struct {
	waiting atomic.Int64 // in all lines, so that the lock is not taken while there are none
	mu      sync.Mutex
	byKey   map[counters.Key]*line
}

func (ls *lines) length(key counters.Key) int {
	if ls.waiting.Load() == 0 {
		return 0
	}
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if l := ls.byKey[key]; l != nil {
		return l.length
	}
	return 0
}

// join returns a place in w's line, or nil if that is full.
func (ls *lines) join(w *Want) *Place {
	key := w.CounterKey()
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if l := ls.byKey[key]; l != nil && l.length >= w.Queue.Room {
		if !w.Queue.Drop {
			return nil
		}
		victim := l.order.Victim()
		close(victim.dropped)
		ls.remove(victim)
	}
	l := ls.byKey[key]
	if l == nil {
		l = &line{key: key, order: w.Queue.NewOrder()}
		ls.byKey[key] = l
	}
	p := &Place{Want: w, wake: make(chan struct{}, 1), dropped: make(chan struct{}), line: l}
	l.order.Add(p)
	l.length++
	ls.waiting.Add(1)
	if l.order.First() == p {
		l.wakeFirst() // a slot may have come free since it asked
	}
	return p
}

// leave gives up the place, if it is still held.
func (ls *lines) leave(p *Place) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if p.line != nil {
		ls.remove(p)
	}
}

func (ls *lines) remove(p *Place) {
	l := p.line
	wasFirst := l.order.First() == p
	l.order.Remove(p)
	l.length--
	ls.waiting.Add(-1)
	p.line = nil
	switch {
	case l.length == 0:
		delete(ls.byKey, l.key)
	case wasFirst:
		l.wakeFirst()
	}
}

// isFirst reports whether p is the one of its line that may ask for a slot.
func (ls *lines) isFirst(p *Place) bool {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	return p.line != nil && p.line.order.First() == p
}

// released tells the first in a line that the item has freed a slot.
func (ls *lines) released(it *counters.Item) {
	if ls.waiting.Load() == 0 {
		return
	}
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if l := ls.byKey[it.CounterKey()]; l != nil {
		l.wakeFirst()
	}
}

func (l *line) wakeFirst() {
	select {
	case l.order.First().wake <- struct{}{}:
	default:
	}
}
