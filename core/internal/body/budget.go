package body

import (
	"net/netip"
	"sync"

	"github.com/sluice/sluice/core/internal/finish"
)

// A Budget caps the memory of the bodies that gates have read and handlers have not.
// It is safe for concurrent use.
type Budget struct {
	mu   sync.Mutex
	free int64
	// clients has the bytes that each client holds.
	clients map[netip.Prefix]int64
}

// NewBudget returns the budget for bodies of up to limit bytes each.
func NewBudget(limit int64) *Budget {
	return &Budget{free: max(128<<20, 8*limit), clients: map[netip.Prefix]int64{}}
}

// A Hold is what one request keeps for its body: a part of the budget, and guards.
type Hold struct {
	budget *Budget
	client netip.Prefix
	bytes  int64 // Budget.mu guards bytes.
	guards []*guard
}

// Hold returns an empty hold for a request of the client. The caller must finish the hold.
func (b *Budget) Hold(client netip.Prefix) *Hold { return &Hold{budget: b, client: client} }

// take takes n more bytes, and reports whether there was room. A client must leave as much free as it
// holds, so that a few clients cannot shut out the rest.
func (h *Hold) take(n int64) bool {
	b := h.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.clients[h.client]+n > b.free-n {
		return false
	}
	b.free -= n
	b.clients[h.client] += n
	h.bytes += n
	return true
}

func (h *Hold) giveBack() {
	b := h.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	b.free += h.bytes
	b.clients[h.client] -= h.bytes
	if b.clients[h.client] == 0 {
		delete(b.clients, h.client)
	}
	h.bytes = 0
}

// Finish implements [finish.Task].
func (h *Hold) Finish(finish.Outcome) {
	h.giveBack()
	for _, g := range h.guards {
		g.stop()
	}
}
