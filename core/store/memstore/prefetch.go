package memstore

import (
	"sync/atomic"
	"unsafe"

	"github.com/sluice/sluice/core/store"
)

// probeLines is how many cache lines, of two cells each, hold most probes.
const probeLines = 3

// Prefetch hints that op will be applied soon, so that the processor can fetch
// its key while the caller does other work. Among many keys, that fetch is the
// dearest part of a decision. It changes no result, and is for package core.
func (s *Store) Prefetch(op *store.Op) {
	o := &s.shard(s.index(op)).outline
	prefetch(o.start.Load()+uintptr(home(identity(op), int(o.cells.Load()))*cellSize), probeLines)
}

// An outline says where a shard's table lies, to those who do not hold its lock.
// Its fields may belong to different tables, which only wastes a hint.
type outline struct {
	start atomic.Uintptr
	cells atomic.Int32
}

func (o *outline) set(cells []cell) {
	o.start.Store(uintptr(unsafe.Pointer(&cells[0])))
	o.cells.Store(int32(len(cells)))
}
