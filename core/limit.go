package core

import (
	"time"

	"github.com/sluice/sluice/core/internal/counters"
	"github.com/sluice/sluice/core/internal/limits"
	"github.com/sluice/sluice/core/internal/pace"
	"github.com/sluice/sluice/core/internal/quota"
)

// A Limit says how much traffic a key may have. It is comparable, and its
// modifiers return a copy. Counts go up to 10^15, and a count of 0 refuses
// everything. Windows go from a millisecond to ten years. The zero Limit is not valid.
//
// A limit has a text form, for flags, JSON and databases: see [ParseLimit].
type Limit struct{ terms limits.Terms }

func newLimit(s *limits.Strategy, n int64, window time.Duration) Limit {
	return Limit{limits.Terms{Strategy: s, Count: n, Window: window}}
}

// kindOf returns what a quota of the rule does beyond being counted, or nil for a plain rate.
func kindOf(q *quota.Quota, r *rule, l *Limiter) quota.Kind {
	switch {
	case q.IsAdaptive():
		return &r.state.adaptive
	case q.InQueue():
		return l.pipeline.Slots
	case q.Delays():
		return l.pipeline.Delays
	case q.Paces():
		return pace.Kind{Counters: l.counters, Refusal: func(refused *counters.Item) error {
			reason, retryAfter := quota.Objection(refused)
			return refusal(r, Reason(reason), retryAfter).Err()
		}}
	}
	return nil
}

// SlidingWindow allows no more than n in any span of window. Choose it unless
// you have a reason for another. It is exact up to n = 128; above that, quota
// comes back up to window/128 late, so that a key's state stays small.
func SlidingWindow(n int64, window time.Duration) Limit {
	return newLimit(limits.SlidingWindow, n, window)
}

// TokenBucket starts with a burst of n, and refills n per window, evenly. It is
// the cheapest limit, and allows up to the burst plus n in one window.
func TokenBucket(n int64, window time.Duration) Limit {
	return newLimit(limits.TokenBucket, n, window)
}

// LeakyBucket delays requests so that they leave evenly, n per window, in order.
// It refuses those that find n waiting, or as many as [Limit.Queue] says.
func LeakyBucket(n int64, window time.Duration) Limit {
	return newLimit(limits.LeakyBucket, n, window)
}

// FixedWindow allows n in a window that opens at a key's first request.
func FixedWindow(n int64, window time.Duration) Limit {
	return newLimit(limits.FixedWindow, n, window)
}

// Calendar allows n in each period of the clock and calendar in zone.
func Calendar(n int64, period Period, zone *time.Location) Limit {
	p := limits.Period(period)
	return Limit{limits.Terms{Strategy: limits.Calendar, Count: n, Window: p.Length(), Period: p, Zone: zone}}
}

// Cooldown allows one request, and then none for d.
func Cooldown(d time.Duration) Limit { return newLimit(limits.Cooldown, 1, d) }

// Concurrency allows n requests in flight. A request holds its slot until its
// handler has returned and any connection that it hijacked is closed.
func Concurrency(n int64) Limit { return newLimit(limits.Concurrency, n, 0) }

// Adaptive sheds load, to keep a service at full output under overload with no number to
// choose. It limits nothing until latency has doubled and requests pile up, or most clients
// leave. It then finds how many requests in flight the routes that have slowed can use, and lets
// others wait briefly or refuses them with [ReasonOverloaded]. [Rule.Priority] and [Rule.FairBy] say which.
//
// It counts in this process, whatever the store, and a rule's default key is then
// [Global]. A request gives its slot up when its response is first flushed or hijacked.
func Adaptive() Limit { return newLimit(limits.Adaptive, 0, 0) }

// Bandwidth paces response bodies to so many bytes per window, which a key's
// streams share. An idle key may send a second's worth at once, or a window's
// if that is less.
func Bandwidth(bytes int64, window time.Duration) Limit {
	return newLimit(limits.Bandwidth, bytes, window)
}

// Unlimited never refuses. It suits a plan, or a rule that only has a Timeout.
func Unlimited() Limit { return newLimit(limits.Unlimited, 0, 0) }

// Burst sets how much a [TokenBucket] holds.
func (l Limit) Burst(n int64) Limit {
	l.terms.Burst = n
	l.terms.Modifiers |= limits.Burst
	return l
}

// WarmUp gives a cold key of a [TokenBucket] a third of the rate. The key
// reaches the full rate after d of use, and cools over d when idle. Requests
// are spaced evenly; only a warm key has a burst, and only if Burst sets one.
func (l Limit) WarmUp(d time.Duration) Limit {
	l.terms.WarmUp = d
	l.terms.Modifiers |= limits.WarmUp
	return l
}

// StartDay makes each [Month] of a [Calendar] start at midnight on that day, from
// 1 to 31, or on the last day of a month that is shorter. Each start day has a
// count of its own, as each zone has.
func (l Limit) StartDay(day int) Limit {
	l.terms.StartDay = day
	l.terms.Modifiers |= limits.StartDay
	return l
}

// Queue sets how many requests of one key may wait in a [LeakyBucket], or in
// each process for a slot of [Concurrency].
func (l Limit) Queue(n int64) Limit {
	l.terms.Queue = n
	l.terms.Modifiers |= limits.Queue
	return l
}

// DropOldest makes a full queue of [Concurrency] refuse the request that has
// waited longest, and not the newcomer.
func (l Limit) DropOldest() Limit {
	l.terms.Modifiers |= limits.DropOldest
	return l
}

// Upload makes [Bandwidth] pace request bodies in place of responses.
func (l Limit) Upload() Limit {
	l.terms.Modifiers |= limits.Upload
	return l
}

// Max keeps an [Adaptive] limit at n requests in flight or fewer.
func (l Limit) Max(n int64) Limit {
	l.terms.Max = n
	l.terms.Modifiers |= limits.Max
	return l
}

// Latency makes an [Adaptive] limit fall while handlers take longer than d on
// average, even if that costs throughput. Set it well above their usual time.
func (l Limit) Latency(d time.Duration) Limit {
	l.terms.Latency = d
	l.terms.Modifiers |= limits.Latency
	return l
}

// A Period is a unit of the clock or the calendar.
type Period uint8

// These are the periods. A Week starts on Monday.
const (
	Second = Period(limits.Second)
	Minute = Period(limits.Minute)
	Hour   = Period(limits.Hour)
	Day    = Period(limits.Day)
	Week   = Period(limits.Week)
	Month  = Period(limits.Month)
)

// String returns the period's name in lower case.
func (p Period) String() string { return limits.Period(p).String() }
