package memory

import (
	"github.com/sluice/sluice/core/internal/diag"
	"github.com/sluice/sluice/core/store"
)

// Direct is what a limiter needs to decide in the table of a store in this process.
type Direct struct {
	Table *Store
	// Digests is nil if digests need not outlive the process.
	Digests func(d *[16]byte, key []byte)
	// UseLog gives the store a limiter's log. It is nil if the store has nothing to log.
	UseLog func(diag.Log)
}

// A Handle leads a limiter to the table of the store that embeds it, and adds nothing to its API.
type Handle struct {
	owner  store.Store
	direct *Direct
}

// NewHandle returns the handle for owner to embed.
func NewHandle(owner store.Store, direct Direct) Handle { return Handle{owner, &direct} }

func (h Handle) handleOfTable() Handle { return h }

// Of returns the way to the table of s, or nil if it has none. A type that wraps such a
// store has none, so that its own Apply is called.
func Of(s store.Store) *Direct {
	if h, ok := s.(interface{ handleOfTable() Handle }); ok && h.handleOfTable().owner == s {
		return h.handleOfTable().direct
	}
	return nil
}
