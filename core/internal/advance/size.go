package advance

import (
	"math"
	"time"

	"github.com/sluice/sluice/core/strategy"
)

const (
	// busy is how many requests a key must make within one span to get an account, and then to draw.
	busy = 12
	// A draw pays for at least this many, as it may take two calls itself.
	leastRequests = 4
	// leastLife leaves time for the call, in microseconds.
	leastLife = 5000
)

// spanOf returns the longest life of a draw under the limit, in microseconds. A bucket
// sets aside what drains meanwhile, and that must leave most of its burst.
func spanOf(l *strategy.Limit, ahead time.Duration) int64 {
	span := min(ahead.Microseconds(), l.Window)
	if l.Kind.IsBucket() && l.N > 0 {
		return int64(min(float64(span), float64(l.Capacity)/4*float64(l.Window)/float64(l.N)))
	}
	return span
}

// plan returns the size and the life of the next draw, for requests of that cost. The
// size is 0 if a draw is not worth while.
//
// A draw is a little less than the key has just used in as long, so that little has to go
// back. The store counts it as used at its end, so near the limit it must be short too:
// it covers a small part of the time in which all replicas would use up what is left.
func (a *account) plan(now, cost int64) (size, life int64) {
	own, fleet := a.own.recent(now, a.span), a.fleet.recent(now, a.span)
	part := min(float64(a.seen.Remaining-a.ledger.store.Asked(&a.Op))/float64(2*strategy.DrawShare*max(own, fleet, 1)), 1)
	chance := math.Sqrt(float64(own) * float64(cost)) // by how much random arrivals vary
	size = int64(part * (0.9*float64(own) - 2.5*chance))
	if part <= 0 || own/cost < busy || size/cost < leastRequests {
		return 0, 0
	}
	life = int64(part * float64(min(now-a.opened, a.span)))
	if a.Counter.Limit.Kind.IsBucket() {
		// A life in which the bucket's level would not drain away costs nothing, while
		// little of a small draw can go back.
		life = max(life, a.seen.Reset-(now-a.seenAt))
	}
	return size, min(max(life, leastLife), a.span)
}

// demand is the cost that a key has spent, in the present span and the one before.
type demand struct{ since, present, past int64 }

func (d *demand) roll(now, span int64) {
	switch age := now - d.since; {
	case age >= 2*span:
		*d = demand{since: now}
	case age >= span:
		*d = demand{since: d.since + span, past: d.present}
	}
}

func (d *demand) add(now, span, cost int64) {
	d.roll(now, span)
	d.present = min(d.present+cost, strategy.MaxCount)
}

func (d *demand) remove(cost int64) { d.present = max(d.present-cost, 0) }

// recent returns about what was spent in the span before now.
func (d *demand) recent(now, span int64) int64 {
	d.roll(now, span)
	return d.present + int64(float64(d.past)*float64(d.since+span-now)/float64(span))
}

// heat finds busy keys in a fixed space. Keys that share a cell wear down each
// other's counts, so a crowd of quiet ones does not pass for a busy one.
type heat [512]struct {
	key    uint64
	period int64
	count  int
}

// isBusy counts a request of the key, and reports whether that has made enough in this period.
func (h *heat) isBusy(key uint64, period int64) bool {
	switch c := &h[key%uint64(len(h))]; {
	case c.period != period && c.key == key || c.count == 0:
		c.key, c.period, c.count = key, period, 1
	case c.key == key:
		c.count = min(c.count+1, busy)
		return c.count == busy
	default:
		c.count--
	}
	return false
}
