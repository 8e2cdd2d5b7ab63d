package valve

import (
	"maps"
	"sync"
	"time"

	"github.com/sluice/sluice/core/store"
)

const (
	maxKeys       = 1024
	maxPriorities = 32
)

// A Set is the valves of one rule, by key. The zero Set is ready, and safe for concurrent use.
type Set struct {
	mu        sync.Mutex
	byKey     map[store.Digest]*entry
	uses      uint64
	shed      map[int]uint64 // by priority
	shedOther uint64         // at priorities that came after the first maxPriorities
}

type entry struct {
	*Valve
	lastUse uint64
}

// Get returns the key's valve. In a full set, a new one replaces one that has not been used lately.
func (s *Set) Get(key store.Digest) *Valve {
	s.mu.Lock()
	defer s.mu.Unlock()
	e := s.byKey[key]
	if e == nil {
		if s.byKey == nil {
			s.byKey, s.shed = map[store.Digest]*entry{}, map[int]uint64{}
		} else if len(s.byKey) == maxKeys {
			s.evict()
		}
		e = &entry{Valve: newValve()}
		s.byKey[key] = e
	}
	s.uses++
	e.lastUse = s.uses
	return e.Valve
}

// evict forgets the least recently used of a few valves. Its flights end as they would have.
func (s *Set) evict() {
	var victim store.Digest
	oldest, left := s.uses+1, 8
	for key, e := range s.byKey {
		if e.lastUse < oldest {
			victim, oldest = key, e.lastUse
		}
		left--
		if left == 0 {
			break
		}
	}
	delete(s.byKey, victim)
}

// CountShed counts a request of the priority that one of the set's valves has refused.
func (s *Set) CountShed(priority int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.shed[priority] > 0 || len(s.shed) < maxPriorities {
		s.shed[priority]++
	} else {
		s.shedOther++
	}
}

// Stats is a set's state.
type Stats struct {
	Keys      int
	Limit     int64         // the sum of the keys'
	Baseline  time.Duration // the highest
	Shed      map[int]uint64
	ShedOther uint64
}

// Stats returns the set's state, with no key's limit above most.
func (s *Set) Stats(most int64) Stats {
	s.mu.Lock()
	defer s.mu.Unlock()
	stats := Stats{Keys: len(s.byKey), Shed: maps.Clone(s.shed), ShedOther: s.shedOther}
	for _, e := range s.byKey {
		e.mu.Lock()
		stats.Limit += min(e.controller.Limit(), most)
		stats.Baseline = max(stats.Baseline, e.controller.Baseline())
		e.mu.Unlock()
	}
	if stats.Keys == 0 {
		stats.Limit = min(newValve().controller.Limit(), most)
	}
	return stats
}
