package counters

import (
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/core/internal/diag"
)

const (
	// A store that comes and goes gets this many lines, and then one a minute.
	outageBurst = 5
	// A client's old dials fail for a moment after an outage. A new one must outlast this.
	outageEcho = 2 * time.Second
)

// health knows whether the shared store is failing, and logs the changes.
type health struct {
	log             diag.Log
	down, announced atomic.Bool
	back            atomic.Pointer[time.Time] // when the log last said so
	lines           diag.Sampler
}

func (h *health) isDown() bool { return h.down.Load() }

func (h *health) failed(err error) {
	wasDown := h.down.Swap(true)
	if wasDown && h.announced.Load() {
		return
	}
	if back := h.back.Load(); back != nil && time.Since(*back) < outageEcho {
		return
	}
	if _, ok := h.lines.Take(time.Minute, outageBurst); ok && !h.announced.Swap(true) {
		h.log.Logger().Error("sluice: the store is failing, so each rule's OnStoreError applies", "error", err)
	}
}

func (h *health) recovered() {
	if h.down.Swap(false) && h.announced.Swap(false) {
		h.back.Store(new(time.Now()))
		h.log.Logger().Info("sluice: the store is back")
	}
}
