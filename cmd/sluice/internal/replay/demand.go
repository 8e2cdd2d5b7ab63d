package replay

import (
	"slices"
	"sync/atomic"

	"github.com/sluice/sluice/core"
)

const minSweep = 1 << 20

// A demand finds the count that each of a rule's clients needs.
type demand struct {
	rule    *core.Rule
	scale   scale
	history history
	uses    int64
	active  []*need // those with a meter
	// bytes is what the meters take. Idle ones go at sweepAt, and a random half past maxBytes.
	bytes, sweepAt, maxBytes int64
	// halvings is how often that has happened. The tally's census follows it.
	halvings atomic.Int32
}

// A need is what one client has asked of a rule's own limit.
type need struct {
	meter      meter // nil once its requests have ceased to count
	last, uses int64
	// peak is the least count that refuses it nothing.
	peak   int64
	client uint64
	name   string
}

// A use is one request under a rule's own limit.
type use struct {
	demand *demand
	need   *need // nil if the client is not in the sample
	client uint64
	now    int64
	status int
}

func newDemand(rule *core.Rule, maxBytes int64) *demand {
	return &demand{rule: rule, scale: scaleOf(rule), sweepAt: minSweep, maxBytes: maxBytes}
}

// measureAll spends most of its time waiting for memory. So it touches the meters
// of several uses first, and the processor fetches them side by side.
func measureAll(uses []use) {
	for group := range slices.Chunk(uses, 32) {
		for i := range group {
			if n := group[i].need; n != nil && n.meter != nil {
				n.meter.touch()
			}
		}
		for i := range group {
			group[i].measure()
		}
	}
}

// measure adds the use to its demand.
func (u *use) measure() {
	d, n := u.demand, u.need
	d.uses++
	d.history.add(u)
	switch {
	case n == nil:
		return
	case n.meter == nil:
		d.active = append(d.active, n)
	default:
		d.bytes -= n.size()
	}
	d.raise(n, u)
	if d.bytes += n.size(); d.bytes > d.sweepAt {
		d.sweep(u.now - d.scale.memory)
	}
}

// size includes the need itself, which may have left the census.
func (n *need) size() int64 { return 72 + n.meter.size() }

func (d *demand) raise(n *need, u *use) {
	if n.meter == nil {
		n.meter = d.scale.newMeter()
	}
	kept := d.rule.Refund == nil || u.status == 0 || !d.rule.Refund(u.status)
	count := n.meter.add(u.now, kept)
	if kept && d.rule.Refund != nil && d.rule.Ban > 0 { // using up the limit would start a ban
		count++
	}
	n.last, n.uses, n.peak = u.now, n.uses+1, max(n.peak, count)
}

// sweep drops the meter of each client that has made no request after idle, and
// then those of as many others as it takes to make room.
func (d *demand) sweep(idle int64) {
	for {
		halvings := int(d.halvings.Load())
		d.active = slices.DeleteFunc(d.active, func(n *need) bool {
			if n.last > idle && sampled(n.client, halvings) {
				return false
			}
			d.bytes -= n.size()
			n.meter = nil
			return true
		})
		if d.bytes <= d.maxBytes*3/4 {
			break
		}
		d.halvings.Add(1)
	}
	d.sweepAt = min(max(2*d.bytes, minSweep), d.maxBytes)
}

// remeasure finds the needs of clients that the sample may lack.
func (d *demand) remeasure(needs map[uint64]*need) error {
	return d.history.each(func(u *use) {
		if n := needs[u.client]; n != nil {
			d.raise(n, u)
		}
	})
}
