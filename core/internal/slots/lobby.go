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

// Enter takes a place, and reports whether there was one for s. If not, the request
// must leave at once, or make another do so.
func (l *Lobby) Enter(s Seat) (fits bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	fits = l.free > (l.byRule[s.Rule]+l.byKey[s])/heldPerFree
	l.add(s, 1)
	return fits
}

// Leave gives back a place that Enter has taken.
func (l *Lobby) Leave(s Seat) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.add(s, -1)
}

func (l *Lobby) add(s Seat, n int) {
	l.free -= n
	count(l.byRule, s.Rule, n)
	count(l.byKey, s, n)
}

// count adds n to a key's count, and forgets a count of 0.
func count[K comparable](counts map[K]int, key K, n int) {
	counts[key] += n
	if counts[key] == 0 {
		delete(counts, key)
	}
}
