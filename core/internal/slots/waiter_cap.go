package slots

import (
	"sync"

	"github.com/sluice/sluice/core/store"
)

// A WaiterCap caps the requests that wait in one limiter, for a reservation or a slot, and keeps one
// rule or one key from using the whole capacity. It is safe for concurrent use.
//
// A rule must leave room for one waiter for every eight that it has, and so must a key. One key
// therefore gets at most four fifths of the capacity, and one rule eight ninths.
type WaiterCap struct {
	mu     sync.Mutex
	free   int
	byRule map[uint64]int
	byKey  map[WaiterKey]int
}

const heldPerFree = 8

// A WaiterKey says what a request waits for.
type WaiterKey struct {
	Rule uint64
	Key  store.Digest
}

// NewWaiterCap returns a cap with room for the given number of waiters.
func NewWaiterCap(waiters int) *WaiterCap {
	return &WaiterCap{free: waiters, byRule: map[uint64]int{}, byKey: map[WaiterKey]int{}}
}

// Enter counts a waiter, and reports whether there was room for it. If there was none, the request
// must leave at once, or displace another request.
func (c *WaiterCap) Enter(key WaiterKey) (fits bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	fits = c.free > (c.byRule[key.Rule]+c.byKey[key])/heldPerFree
	c.add(key, 1)
	return fits
}

// Leave stops counting a waiter. It must follow each Enter, whatever Enter has reported.
func (c *WaiterCap) Leave(key WaiterKey) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.add(key, -1)
}

func (c *WaiterCap) add(key WaiterKey, n int) {
	c.free -= n
	count(c.byRule, key.Rule, n)
	count(c.byKey, key, n)
}

// count adds n to a key's count, and forgets a count of 0.
func count[K comparable](counts map[K]int, key K, n int) {
	counts[key] += n
	if counts[key] == 0 {
		delete(counts, key)
	}
}
