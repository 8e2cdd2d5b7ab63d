// Package memstore keeps counters in this process's memory. It is what a
// limiter uses by default; make one yourself to change its size or its clock.
// A store starts no goroutine and has nothing to close.
package memstore

import (
	"context"
	"time"

	"github.com/sluice/sluice/core/internal/memory"
	"github.com/sluice/sluice/core/internal/overridelog"
	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/strategy"
)

// Config configures a Store. The zero Config is ready to use.
type Config struct {
	// MaxBytes caps the store's memory, which is taken only as needed. At the
	// cap, the rule with the most keys loses those with the smallest share of
	// their limit used, and bans go last. Held slots never go, even past the cap.
	// The default is 256 MiB and the least is 64 KiB.
	MaxBytes int64

	// Now is the store's clock. The default starts at the wall clock's time and
	// goes on by the monotonic clock. A time before 1970 counts as its start.
	Now func() time.Time
}

// A Store is a [store.Store] in memory.
type Store struct {
	logHandle
	tableHandle
	memory *memory.Store
}

type (
	logHandle   = overridelog.Handle
	tableHandle = memory.Handle
)

// New returns an empty store.
func New(config Config) *Store {
	s := &Store{logHandle: overridelog.NewHandle(&overridelog.Memory{Clock: config.Now}), memory: memory.New(config.MaxBytes, config.Now)}
	s.tableHandle = memory.NewHandle(s, memory.Direct{Table: s.memory})
	return s
}

// Apply implements [store.Store]. It never fails.
func (s *Store) Apply(ctx context.Context, ops []store.Op, results []strategy.Decision) error {
	return s.memory.Apply(ctx, ops, results)
}

// Stats implements [store.Reporter].
func (s *Store) Stats() store.Stats { return s.memory.Stats() }
