// Package adminlink gives the admin page what it needs of a limiter, beyond the limiter's API.
package adminlink

import "github.com/sluice/sluice/core/internal/remote"

// A Link leads from a limiter to the other replicas on its store. Stats is core.Stats.
type Link[Stats any] struct {
	// ID tells the limiter from all others. Two pages of one limiter are one replica.
	ID string
	// Fleet is nil if the store keeps no summaries.
	Fleet *remote.Fleet
	// LastStats returns the limiter's statistics, and causes no call to the store.
	LastStats func() Stats
}

// A Handle gives the limiter that embeds it a link, and adds nothing to its API.
type Handle[Stats any] struct{ link Link[Stats] }

// NewHandle returns the handle of link.
func NewHandle[Stats any](link Link[Stats]) Handle[Stats] { return Handle[Stats]{link} }

func (h Handle[Stats]) adminLink() Link[Stats] { return h.link }

// Of returns the link of a limiter.
func Of[Stats any](limiter interface{ adminLink() Link[Stats] }) Link[Stats] {
	return limiter.adminLink()
}
