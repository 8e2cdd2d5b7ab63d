package memory

import (
	"sync/atomic"
	"unsafe"

	"github.com/sluice/sluice/core/store"
)

// The cache lines that a decision usually reads.
const (
	probeLines = 3 // of two cells each
	shardLines = 4
)

// fetch has the processor load op's key while the locks are taken and the clock is
// read. Among many keys, that load is the dearest part of a decision.
func (s *Store) fetch(op *store.Op) {
	h := &s.shards[s.index(op)]
	prefetch(h.start.Load()+uintptr(home(identity(op), int(h.cells.Load()))*cellSize), probeLines)
	prefetch(uintptr(unsafe.Pointer(h.shard.Load())), shardLines)
}

// A handle leads to a shard, and tells those who do not hold its lock where its
// table lies. start and cells may belong to different tables, which only wastes a hint.
type handle struct {
	shard atomic.Pointer[shard]
	start atomic.Uintptr
	cells atomic.Int32
}

// open makes the handle's shard, unless another goroutine has, and returns it.
func (h *handle) open(maxBytes int, changed chan<- struct{}) *shard {
	h.shard.CompareAndSwap(nil, newShard(maxBytes, h, changed))
	sh := h.shard.Load()
	sh.mu.Lock()
	defer sh.mu.Unlock()
	h.locate(sh.cells)
	return sh
}

func (h *handle) locate(cells []cell) {
	h.start.Store(uintptr(unsafe.Pointer(&cells[0])))
	h.cells.Store(int32(len(cells)))
}
