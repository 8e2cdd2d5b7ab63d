// Package tally counts decisions on the request path, with no lock and no allocation.
package tally

import (
	"iter"
	"sync"
	"sync/atomic"
)

// A Counter spreads its count over cache lines, so that cores seldom contend.
type Counter struct {
	stripes [16]struct {
		atomic.Uint64
		_ [56]byte
	}
}

// Inc adds one, on the stripe that hint picks. A byte of a key's digest is a good hint: requests with
// the same key have just been serialized by the store anyway.
func (c *Counter) Inc(hint byte) { c.stripes[int(hint)%len(c.stripes)].Add(1) }

// Load returns the count.
func (c *Counter) Load() (n uint64) {
	for i := range c.stripes {
		n += c.stripes[i].Load()
	}
	return n
}

// A Table holds a T for each rule's name, and for "". When it meets a new name it drops the names that
// are no longer in force, so it does not grow as rules come and go.
type Table[T any] struct {
	// InForce yields the names of the rules in force.
	InForce iter.Seq[string]

	mu      sync.Mutex // mu is held to replace entries.
	entries atomic.Pointer[index[T]]
}

// An index has a table's entries. It does not change.
type index[T any] struct {
	byName map[string]*T
	few    []named[T] // This has the same entries, if comparing each name is quicker than hashing.
}

type named[T any] struct {
	name  string
	entry *T
}

const fewEntries = 6

// Get returns the entry for name, which starts as a zero T.
func (t *Table[T]) Get(name string) *T {
	if entry := t.find(name); entry != nil {
		return entry
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if entry := t.find(name); entry != nil {
		return entry
	}
	entries := map[string]*T{}
	keep := func(name string) bool {
		if entries[name] = t.find(name); entries[name] == nil {
			entries[name] = new(T)
		}
		return true
	}
	t.InForce(keep)
	keep("")
	keep(name) // A request can outlast its rule.
	x := &index[T]{byName: entries}
	if len(entries) <= fewEntries {
		for name, entry := range entries {
			x.few = append(x.few, named[T]{name, entry})
		}
	}
	t.entries.Store(x)
	return entries[name]
}

func (t *Table[T]) find(name string) *T {
	x := t.entries.Load()
	if x == nil {
		return nil
	}
	for _, n := range x.few {
		if n.name == name {
			return n.entry
		}
	}
	return x.byName[name]
}
