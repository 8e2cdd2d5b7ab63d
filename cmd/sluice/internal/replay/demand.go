package replay

import (
	"maps"

	"github.com/sluice/sluice/core"
)

const minSweep = 4096

// A demand finds the count that each of a rule's clients needs.
type demand struct {
	scale   scale
	peaks   census // 0 for a client that never had the rule's own limit
	active  map[uint64]activity
	sweepAt int
}

// An activity is a client whose earlier requests may still count.
type activity struct {
	meter
	last, peak int64
}

// A use is one request under one rule.
type use struct {
	demand *demand
	client uint64
	now    int64
	// limited says that the rule's own limit applied, and not a plan's.
	limited bool
	// kept says that the charge was not refunded, and strikes that it would
	// have started a ban by using up the limit.
	kept, strikes bool
}

func newDemand(rule *core.Rule, clients int) *demand {
	return &demand{scale: scaleOf(rule), peaks: newCensus(clients), active: map[uint64]activity{}, sweepAt: minSweep}
}

// measure adds the use to its demand.
func (u *use) measure() {
	d := u.demand
	if !u.limited || !d.peaks.samples(u.client) {
		d.peaks.raise(u.client, 0)
		return
	}
	a, known := d.active[u.client]
	if !known {
		if len(d.active) >= d.sweepAt {
			d.sweep(u.now - d.scale.memory)
		}
		a.meter = d.scale.newMeter()
	}
	need := a.add(u.now, u.kept)
	if u.strikes {
		need++
	}
	d.active[u.client] = activity{a.meter, u.now, max(a.peak, need)}
}

// sweep keeps only the peak of each client that has made no request after idle.
func (d *demand) sweep(idle int64) {
	maps.DeleteFunc(d.active, func(client uint64, a activity) bool {
		done := a.last <= idle || !d.peaks.samples(client)
		if done {
			d.peaks.raise(client, a.peak)
		}
		return done
	})
	d.sweepAt = max(2*len(d.active), minSweep)
}

// suggest returns the least limit that touches at most one in so many clients,
// or nil if there are none. Every client must have been swept.
func (d *demand) suggest(oneIn int) *Suggestion {
	peaks := d.peaks.numbers()
	if len(peaks) == 0 {
		return nil
	}
	n := peaks[len(peaks)-1-len(peaks)/oneIn]
	return &Suggestion{Count: n, Limit: d.scale.limit(n).String()}
}
