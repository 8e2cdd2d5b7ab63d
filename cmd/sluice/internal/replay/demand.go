package replay

import (
	"slices"
	"sync/atomic"

	"github.com/sluice/sluice/core"
)

const minSweep = 1 << 20

// A demand finds the count that each of a rule's clients needs.
type demand struct {
	rule  *core.Rule
	scale scale
	// Of its uses, some keep their charge, and some have a status from 400 to 499.
	uses, kept, failed int64
	// pageView is the count that the largest page view needs.
	pageView int64
	active   []*need // those with a meter
	// bytes is what the meters take. Idle ones go at sweepAt, and a random half past maxBytes.
	bytes, sweepAt, maxBytes int64
	// halvings is how often that has happened. The tally's census follows it.
	halvings atomic.Int32
}

// A need is what one client has asked of a rule's own limit.
type need struct {
	meter              meter // nil once its requests have ceased to count
	last, uses, failed int64
	visit              visit
	traits             *traits // nil until it has made a few requests
	// peak is the least count that refuses it nothing.
	peak   int64
	client uint64
	name   string
	// weight is how many clients it stands for in a population.
	weight int64
}

// A use is one request under a rule's own limit.
type use struct {
	demand *demand
	need   *need // nil if the client is not in the sample
	client uint64
	now    int64
	status int

	path, agent string
	isGet       bool
}

func newDemand(rule *core.Rule, all []core.Rule, maxBytes int64) *demand {
	return &demand{rule: rule, scale: scaleOf(rule, all), sweepAt: minSweep, maxBytes: maxBytes}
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
	if d.keeps(u.status) {
		d.kept++
	}
	if isFailure(u.status) {
		d.failed++
	}
	switch {
	case n == nil:
		return
	case n.meter == nil:
		d.active = append(d.active, n)
	default:
		d.bytes -= n.size()
	}
	if u.now-n.visit.start > visitLength {
		d.endVisit(n)
	}
	n.visit.add(u, d.raise(n, u))
	if n.uses == traitsAfter {
		n.traits = new(traits)
	}
	if n.traits != nil {
		n.traits.add(u)
	}
	if d.bytes += n.size(); d.bytes > d.sweepAt {
		d.sweep(u.now - d.scale.memory)
	}
}

// size includes the need itself, which may have left the census.
func (n *need) size() int64 { return 160 + n.meter.size() + 4*int64(cap(n.visit.files)) }

func (d *demand) keeps(status int) bool {
	return d.rule.Refund == nil || status == 0 || !d.rule.Refund(status)
}

func isFailure(status int) bool { return status/100 == 4 }

// raise adds the use to the need, and returns the count that it needs.
func (d *demand) raise(n *need, u *use) int64 {
	if n.meter == nil {
		n.meter = d.scale.newMeter()
	}
	kept := d.keeps(u.status)
	count := n.meter.add(u.now, kept)
	if kept && d.rule.Refund != nil && d.rule.Ban > 0 { // Using up the limit would start a ban, so one more request must fit.
		count = max(count, n.meter.add(u.now, false))
	}
	n.last, n.uses, n.peak = u.now, n.uses+1, max(n.peak, count)
	if isFailure(u.status) {
		n.failed++
	}
	return count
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
			d.endVisit(n)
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
