package slots

import (
	"sync"

	"github.com/sluice/sluice/core/store"
)

// A Lobby caps the requests that wait in one limiter, for a turn or a slot, and
// keeps one rule or one key from taking all its places. It is safe for concurrent use.
//
// A rule must leave a place free for every eight that it holds, and so must a key.
// One key therefore gets four fifths of an empty lobby, and one rule eight ninths.
type Lobby struct {
	mu     sync.Mutex
	free   int
	byRule map[uint64]int
	byKey  map[Seat]int
}

const heldPerFree = 8

// A Seat says what a request waits for.
type Seat struct {
	Rule uint64
	Key  store.Digest
}

// NewLobby returns a lobby with so many places.
func NewLobby(places int) *Lobby {
	return &Lobby{free: places, byRule: map[uint64]int{}, byKey: map[Seat]int{}}
}

// Enter takes a place, and reports whether there was one for s.
func (l *Lobby) Enter(s Seat) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.free <= (l.byRule[s.Rule]+l.byKey[s])/heldPerFree {
		return false
	}
	l.free--
	l.byRule[s.Rule]++
	l.byKey[s]++
	return true
}

// Leave gives back a place that Enter has taken.
func (l *Lobby) Leave(s Seat) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.free++
	countDown(l.byRule, s.Rule)
	countDown(l.byKey, s)
}

func countDown[K comparable](counts map[K]int, key K) {
	counts[key]--
	if counts[key] == 0 {
		delete(counts, key)
	}
}
