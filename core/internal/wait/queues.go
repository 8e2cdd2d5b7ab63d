package wait

import (
	"slices"
	"sync"
)

// Queues holds the requests that wait for a slot, in order of arrival. Only
// the first of a queue asks the store. The zero value is ready.
type Queues struct {
	mu    sync.Mutex
	lines map[Key][]*Place
}

// A Place is one request's place in a queue.
type Place struct {
	Wake    chan struct{} // signalled when it is first and a slot may be free
	Dropped chan struct{} // closed when a newcomer has pushed it out

	queues *Queues
	key    Key
}

// Len returns the length of key's queue.
func (q *Queues) Len(key Key) int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return len(q.lines[key])
}

// Join returns a place at the end of key's queue. If that has most places
// already, it drops the oldest, or else returns nil.
func (q *Queues) Join(key Key, most int, dropOldest bool) *Place {
	q.mu.Lock()
	defer q.mu.Unlock()
	if line := q.lines[key]; len(line) >= most {
		if !dropOldest {
			return nil
		}
		close(line[0].Dropped)
		q.remove(key, 0)
	}
	if q.lines == nil {
		q.lines = map[Key][]*Place{}
	}
	p := &Place{Wake: make(chan struct{}, 1), Dropped: make(chan struct{}), queues: q, key: key}
	if q.lines[key] = append(q.lines[key], p); len(q.lines[key]) == 1 {
		signal(p.Wake) // a slot may have come free since it asked
	}
	return p
}

// Wake tells the first in key's queue that a slot has come free.
func (q *Queues) Wake(key Key) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if line := q.lines[key]; len(line) > 0 {
		signal(line[0].Wake)
	}
}

// Leave gives up the place, if it is still held.
func (p *Place) Leave() {
	p.queues.mu.Lock()
	defer p.queues.mu.Unlock()
	if i := slices.Index(p.queues.lines[p.key], p); i >= 0 {
		p.queues.remove(p.key, i)
	}
}

func (q *Queues) remove(key Key, i int) {
	line := slices.Delete(q.lines[key], i, i+1)
	if len(line) == 0 {
		delete(q.lines, key)
		return
	}
	if q.lines[key] = line; i == 0 {
		signal(line[0].Wake)
	}
}
