package store_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/store/storetest"
	"github.com/sluice/sluice/core/strategy"
)

// A mapStore is the least that a store can be, for the manual. It never forgets.
type mapStore struct {
	mu     sync.Mutex
	states map[place]*strategy.State
}

type place struct {
	counter string
	key     store.Digest
}

func (s *mapStore) load(op *store.Op) *strategy.State {
	at := place{op.Counter.Name(), op.Key}
	if s.states[at] == nil {
		s.states[at] = new(strategy.State)
	}
	return s.states[at]
}

func (s *mapStore) Apply(_ context.Context, ops []store.Op, results []strategy.Decision) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	now, commit := time.Now().UnixMicro(), true
	for _, op := range ops {
		if op.Decides() {
			verdict, _ := strategy.Judge(s.load(&op), &op.Counter.Limit, &op.Op, now)
			commit = commit && verdict == strategy.Allowed
		}
	}
	for i, op := range ops {
		strategy.Apply(s.load(&op), &op.Counter.Limit, &op.Op, now, commit, &results[i])
	}
	return nil
}

func TestMapStore(t *testing.T) {
	storetest.Run(t, func(*testing.T) store.Store { return &mapStore{states: map[place]*strategy.State{}} })
}
