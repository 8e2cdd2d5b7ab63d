package modeltest

import (
	"slices"
	"time"

	"github.com/sluice/sluice/core"
)

// A charge is cost that a counter has taken.
type charge struct {
	at     time.Time
	cost   int64     // What is left of the charge after refunds.
	undone int64     // What a bucket counts as never charged.
	end    time.Time // When its window ends. It is zero for a slot, and in a bucket.
}

// An entry is one change to a counter. The amount of a refund is negative.
type entry struct {
	at     time.Time
	amount int64
	charge *charge
	stale  bool // It refunds a charge that a reset has cleared, and should change nothing.
	inFull bool // It is a refund that a bucket may take off its level in full.
}

// A counter is one key's history under the limits that share a count.
type counter struct {
	history  []entry
	limits   []core.Limit // The limits that have charged it.
	requests []time.Time  // When each was admitted.
	// prefetched is the last time at which the key was busy enough to prefetch.
	prefetched time.Time
	overdrawn  bool // A request has been settled at more than it had reserved.
}

func isBucket(l core.Limit) bool { return l.Strategy() == tokenBucket || l.Strategy() == leakyBucket }

// capacity returns the most that a key can use at once.
func capacity(l core.Limit) int64 {
	switch {
	case l.Strategy() == leakyBucket:
		return l.QueueSize() + 1 // One leaves, and the others wait.
	case l.BurstSize() > 0:
		return l.BurstSize()
	}
	return l.Count()
}

// unit returns what a cost of 1 is in the results of [counter.used]. A bucket counts
// in parts so small that a whole number of them refills in each microsecond.
func unit(l core.Limit) int64 {
	if isBucket(l) {
		return l.Window().Microseconds()
	}
	return 1
}

func (c *counter) charge(l core.Limit, now time.Time, cost int64) *charge {
	ch := &charge{at: now, cost: cost}
	switch l.Strategy() {
	case slidingWindow:
		ch.end = now.Add(l.Window())
	case calendar: // In UTC, periods up to a week are counted from the zero time, a Monday.
		ch.end = now.Truncate(l.Window()).Add(l.Window())
	case fixedWindow, cooldown:
		ch.end = now.Add(l.Window())
		for _, e := range c.history {
			if !e.stale && e.charge.end.After(now) && e.charge.cost > 0 {
				ch.end = e.charge.end
			}
		}
	}
	if !slices.Contains(c.limits, l) {
		c.limits = append(c.limits, l)
	}
	if cost > 0 {
		c.history = append(c.history, entry{at: now, amount: cost, charge: ch})
	}
	return ch
}

// refund gives back some of a charge.
func (c *counter) refund(ch *charge, now time.Time, amount int64) {
	e := entry{at: now, amount: -amount, charge: ch, stale: c.index(ch) < 0, inFull: c.mayRefundNewerUsage(ch)}
	ch.cost -= amount
	if !e.inFull {
		ch.undone += amount
	}
	c.history = append(c.history, e)
}

// index returns the place of ch in the history, or -1 if a reset has cleared it.
func (c *counter) index(ch *charge) int {
	return slices.IndexFunc(c.history, func(e entry) bool { return e.charge == ch && e.amount > 0 })
}

// used returns the least and the most that the key can have used at t, in units of l.
func (c *counter) used(l core.Limit, t time.Time) (least, most int64) {
	if isBucket(l) {
		return c.leastLevel(l, t), c.mostLevel(l, t)
	}
	longAgo := t.Add(-c.lateness(l))
	for _, e := range c.history {
		switch ch := e.charge; {
		case e.stale:
		case ch.end.IsZero() || ch.end.After(t):
			least += e.amount
			most += e.amount
		case ch.end.After(longAgo):
			most += e.amount
		}
	}
	return least, most
}

// leastLevel returns a bucket's level as if what was refunded had never been charged.
func (c *counter) leastLevel(l core.Limit, t time.Time) int64 {
	_, rate := c.rates(l)
	one := unit(l)
	var b bucket
	for _, e := range c.history {
		b.drain(e.at, rate)
		if e.amount > 0 {
			b.level += (e.amount - e.charge.undone) * one
		} else if e.inFull {
			b.level = max(b.level+e.amount*one, 0)
		}
	}
	b.drain(t, rate)
	return b.level
}

// mostLevel returns a bucket's level if each refund returns the least that it may.
func (c *counter) mostLevel(l core.Limit, t time.Time) int64 {
	rate, fastest := c.rates(l)
	one := unit(l)
	var b bucket
	for _, e := range c.history {
		b.drain(e.at, rate)
		if e.amount > 0 {
			b.level += e.amount * one
		} else if !e.stale {
			b.level = max(b.level-leastBucketRefund(e, one, fastest), 0)
		}
	}
	b.drain(t, rate)
	return b.level
}

// A bucket is a level at one time.
type bucket struct {
	level int64
	at    int64 // In microseconds.
}

func (b *bucket) drain(until time.Time, rate int64) {
	if b.level > 0 {
		b.level = max(b.level-(until.UnixMicro()-b.at)*rate, 0)
	}
	b.at = until.UnixMicro()
}
