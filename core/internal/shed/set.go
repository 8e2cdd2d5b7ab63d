package shed

import (
	"sync"

	"github.com/sluice/sluice/core/internal/diag"
	"github.com/sluice/sluice/core/internal/quota"
	"github.com/sluice/sluice/core/internal/slots"
	"github.com/sluice/sluice/core/store"
)

const (
	maxKeys = 1024
	// Any routes beyond these numbers are measured together with the requests that have none.
	maxRoutesOfKey  = 1024
	maxRoutesOfRule = 8192
	maxPriorities   = 32
)

// A Group is the shedders of one rule, by key. It is safe for concurrent use.
type Group struct {
	// These must be set before the first request.
	Rule string
	Log  diag.Log
	Pool *slots.Pool

	lines diag.Sampler

	mu        sync.Mutex
	byKey     map[store.Digest]*shedder
	routes    int // of all keys
	uses      uint64
	shed      map[int]uint64 // by priority
	shedOther uint64         // at priorities that came after the first maxPriorities
}

// route returns the named route of a key. In a full set, a new key replaces one that has not been used lately.
func (s *Group) route(key store.Digest, name quota.Route) *Route {
	s.mu.Lock()
	defer s.mu.Unlock()
	l := s.byKey[key]
	if l == nil {
		l = s.add(key)
	}
	s.uses++
	l.lastUse = s.uses
	r := l.routes[name]
	if r == nil && (len(l.routes) >= maxRoutesOfKey || s.routes >= maxRoutesOfRule) {
		name = quota.Route{}
		r = l.routes[name]
	}
	if r == nil {
		r = &Route{shedder: l, name: name, number: int64(len(l.routes))}
		s.routes++
		l.mu.Lock()
		defer l.mu.Unlock()
		l.routes[name] = r
	}
	return r
}

func (s *Group) add(key store.Digest) *shedder {
	if s.byKey == nil {
		s.byKey, s.shed = map[store.Digest]*shedder{}, map[int]uint64{}
	} else if len(s.byKey) == maxKeys {
		s.evict()
	}
	l := &shedder{set: s, routes: map[quota.Route]*Route{}}
	s.byKey[key] = l
	return l
}

// evict forgets the least recently used of a few keys. Its requests end as they would have.
func (s *Group) evict() {
	var victim store.Digest
	oldest, left := s.uses+1, 8
	for key, l := range s.byKey {
		if l.lastUse < oldest {
			victim, oldest = key, l.lastUse
		}
		left--
		if left == 0 {
			break
		}
	}
	s.routes -= len(s.byKey[victim].routes)
	delete(s.byKey, victim)
}

// Shed implements [quota.Sizer].
func (r *Route) Shed(priority int) {
	s := r.shedder.set
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.shed[priority] > 0 || len(s.shed) < maxPriorities {
		s.shed[priority]++
	} else {
		s.shedOther++
	}
}
