package modeltest

import (
	"slices"
	"time"

	"github.com/sluice/sluice/core"
)

// This file has every case in which the model accepts more than one answer.

// lateness returns how long after its end a charge may still count. A sliding window
// of over 128 returns quota up to a 128th of the window late.
func (c *counter) lateness(l core.Limit) time.Duration {
	if l.Strategy() == slidingWindow && c.largest(l) > 128 {
		return l.Window()/128 + time.Microsecond
	}
	return 0
}

// largest returns the largest capacity of l and the limits that have charged c.
func (c *counter) largest(l core.Limit) int64 {
	n := capacity(l)
	for _, limit := range c.limits {
		n = max(n, capacity(limit))
	}
	return n
}

// rates returns the slowest and the fastest that a bucket can have refilled. Where plans
// or overrides share a bucket, the manual does not say whose rate applies between requests.
func (c *counter) rates(l core.Limit) (slowest, fastest int64) {
	slowest, fastest = l.Count(), l.Count()
	for _, limit := range c.limits {
		slowest, fastest = min(slowest, limit.Count()), max(fastest, limit.Count())
	}
	return slowest, fastest
}

// leastBucketRefund returns the least that a refund lowers a bucket by. What has
// refilled since the charge may count as given back already.
func leastBucketRefund(refund entry, unit, rate int64) int64 {
	return max(-refund.amount*unit-refund.at.Sub(refund.charge.at).Microseconds()*rate, 0)
}

// mayRefundNewerUsage reports whether a refund of ch may lower a bucket in full, even if ch
// has refilled. A bucket does not know that a reset, another refund or a faster plan has
// moved ch ahead.
func (c *counter) mayRefundNewerUsage(ch *charge) bool {
	i := c.index(ch)
	return i < 0 || len(c.limits) > 1 || slices.ContainsFunc(c.history[i:], func(e entry) bool { return e.amount < 0 })
}

// busyRequests is how many requests within Advance may make a replica prefetch.
const busyRequests = 12

// noteRequest notes whether the key may prefetch: it has become busy, or has not been quiet since.
// A replica remembers its demand for two periods of Advance, and looks once in each whether that has gone.
func (c *counter) noteRequest(now time.Time, advance time.Duration) {
	c.requests = append(c.requests, now)
	since, n := now.Add(-3*advance), len(c.requests)
	if advance > 0 && (c.prefetched.After(since) || n >= busyRequests && c.requests[n-busyRequests].After(since)) {
		c.prefetched = now
	}
}

// prefetchedQuota returns how much quota may count as used at t because so many replicas have
// prefetched it. Each holds two lots of up to an eighth of the limit. A sliding window
// counts them from their end, and a bucket also forgoes up to a quarter of its burst.
func (m *model) prefetchedQuota(a *account, l core.Limit, t time.Time, replicas int) int64 {
	c := a.counter(l)
	quota, life := c.largest(l)*int64(replicas)/4, a.advance
	switch l.Strategy() {
	case slidingWindow:
		life += l.Window() + c.lateness(l)
	case tokenBucket:
		slowest, _ := c.rates(l)
		quota += c.largest(l) / 4
		life += l.Window() * time.Duration(c.largest(l)) / time.Duration(max(slowest, 1))
	}
	if !m.shared || replicas == 0 || c.prefetched.IsZero() || t.Sub(c.prefetched) > life {
		return 0
	}
	return quota * unit(l)
}

// mayOverspend reports whether a key may pass l at t, on quota that was prefetched before
// a settlement on another replica, or a request under a larger limit, used up the rest.
func (m *model) mayOverspend(a *account, l core.Limit, t time.Time) bool {
	c := a.counter(l)
	return m.shared && t.Sub(c.prefetched) <= a.advance && (c.overdrawn && m.replicas > 1 || c.largest(l) > capacity(l))
}

// mayMissBan reports whether a replica may still be spending what it had prefetched when
// another one began the key's ban.
func (m *model) mayMissBan(a *account, l core.Limit, now time.Time) bool {
	return now.Before(a.heldUntil()) && m.prefetchedQuota(a, l, now, m.replicas-1) > 0 && now.Sub(a.bannedAt) <= a.advance
}

// mayMiscountBans reports whether a key's next ban may be any from Ban to BanMax, and may begin
// during another. Bans are remembered with a count, and the key has met limits that do not share one.
func (a *account) mayMiscountBans() bool {
	counts := 0
	for name := range a.counters {
		if !name.kept && name.strategy != unlimited {
			counts++
		}
	}
	return counts > 1
}

// propagation is how long an operator's change may take to reach another replica, before
// any Advance. A scenario with several replicas lets it pass.
const propagation = time.Second

// overrideSkew is how early or late an override or a denial may end. A shared store keeps
// its times in milliseconds. A scenario sends nothing so close to such an end.
const overrideSkew = time.Millisecond

// refusalLife is how long a replica may repeat a refusal without asking a shared store.
const refusalLife = 100 * time.Millisecond

// isRepeat reports whether an answer repeats a recent refusal by the same replica, which
// has given no quota back to those keys since. The answer may then be out of date.
func (m *model) isRepeat(req request, got answer) bool {
	return m.shared && !got.pass.Allowed && slices.ContainsFunc(m.refusals, func(earlier *flight) bool {
		age := got.at.Sub(earlier.at)
		repeats := earlier.replica == req.replica && age < refusalLife && (got.pass.RetryAfter > 0 || got.pass.Reason == core.ReasonNeverFits)
		for name, d := range got.decisions {
			was := earlier.decisions[name]
			onTime := d.RetryAfter == max(was.RetryAfter-age, 0) || d.RetryAfter == guessedRetry
			repeats = repeats && onTime && d.Key == was.Key && d.Cost == was.Cost && d.Capacity == was.Capacity && d.Reason == was.Reason
		}
		return repeats
	})
}

// guessedRetry is the RetryAfter of a request that waits for others to end, which nobody can know.
const guessedRetry = time.Second

// retryPrecision returns how much sooner than RetryAfter a request must not yet pass. It is
// the clock's one microsecond, but for a bucket that has been prefetched from, which rounds.
func (m *model) retryPrecision(it *item, now time.Time) time.Duration {
	if isBucket(it.limit) && m.prefetchedQuota(it.account, it.limit, now, 1) > 0 {
		return 10 * time.Microsecond
	}
	return time.Microsecond
}

// mayRetryLate reports whether RetryAfter may end at then, though the request would pass
// sooner. A ban or a pause in a leaky bucket gives the time at which the queue is empty.
func (it *item) mayRetryLate(now, then time.Time) bool {
	_, ahead := it.counter(it.limit).used(it.limit, then.Add(-time.Microsecond))
	return it.limit.Strategy() == leakyBucket && now.Before(it.heldUntil()) && ahead > 0
}

// mayRetryEarly reports whether RetryAfter may be shorter than the wait for quota: the
// request would fit but for the reservations that its replica has in flight.
func (m *model) mayRetryEarly(it *item, now time.Time) bool {
	var reserved int64
	for _, f := range m.flights {
		for _, other := range f.items {
			if it.settles && f.replica == it.request.replica && !f.settled && other.account == it.account && other.charge != nil {
				reserved += other.cost
			}
		}
	}
	least, _ := m.used(it.account, it.limit, now)
	return reserved > 0 && fits(it.limit, least, it.cost-reserved)
}
