package core

import (
	"fmt"
	"strings"
	"time"
)

// A Limit says how much traffic a key may have. It is comparable, and its
// modifiers return a copy. Counts go up to 10^15, and a count of 0 refuses
// everything. Windows go from a millisecond to ten years. The zero Limit is not valid.
type Limit struct {
	form         *form
	n            int64
	window       time.Duration
	burst, queue int64
	warmUp       time.Duration
	period       Period
	zone         *time.Location
	modifiers    modifier
}

// SlidingWindow allows no more than n in any span of window. Choose it unless
// you have a reason for another. It is exact up to n = 128; above that, quota
// comes back up to window/128 late, so that a key's state stays small.
func SlidingWindow(n int64, window time.Duration) Limit {
	return Limit{form: &slidingWindow, n: n, window: window}
}

// TokenBucket starts with a burst of n, and refills n per window, evenly. It is
// the cheapest limit, and allows up to the burst plus n in one window.
func TokenBucket(n int64, window time.Duration) Limit {
	return Limit{form: &tokenBucket, n: n, window: window}
}

// LeakyBucket delays requests so that they leave evenly, n per window, in order.
// It refuses those that find n waiting, or as many as [Limit.Queue] says.
func LeakyBucket(n int64, window time.Duration) Limit {
	return Limit{form: &leakyBucket, n: n, window: window}
}

// FixedWindow allows n in a window that opens at a key's first request.
func FixedWindow(n int64, window time.Duration) Limit {
	return Limit{form: &fixedWindow, n: n, window: window}
}

// Calendar allows n in each period of the clock and calendar in zone.
func Calendar(n int64, period Period, zone *time.Location) Limit {
	return Limit{form: &calendar, n: n, window: period.length(), period: period, zone: zone}
}

// Cooldown allows one request, and then none for d.
func Cooldown(d time.Duration) Limit { return Limit{form: &cooldown, n: 1, window: d} }

// Concurrency allows n requests in flight. A request holds its slot until its
// handler has returned and any connection that it hijacked is closed.
func Concurrency(n int64) Limit { return Limit{form: &concurrency, n: n, window: maxSpan} }

// Bandwidth paces response bodies to so many bytes per window, which a key's
// streams share. An idle key may send a second's worth at once, or a window's
// if that is less.
func Bandwidth(bytes int64, window time.Duration) Limit {
	return Limit{form: &bandwidth, n: bytes, window: window}
}

// Unlimited never refuses. It suits a plan, or a rule that only has a Timeout.
func Unlimited() Limit { return Limit{form: &unlimited, n: maxCount, window: time.Second} }

// Burst sets how much a [TokenBucket] holds.
func (l Limit) Burst(n int64) Limit {
	l.burst, l.modifiers = n, l.modifiers|withBurst
	return l
}

// WarmUp gives a cold key of a [TokenBucket] a third of the rate. The key
// reaches the full rate after d of use, and cools over d when idle. Requests
// are spaced evenly; only a warm key has a burst, and only if Burst sets one.
func (l Limit) WarmUp(d time.Duration) Limit {
	l.warmUp, l.modifiers = d, l.modifiers|withWarmUp
	return l
}

// Queue sets how many requests of one key may wait in a [LeakyBucket], or in
// each process for a slot of [Concurrency].
func (l Limit) Queue(n int64) Limit {
	l.queue, l.modifiers = n, l.modifiers|withQueue
	return l
}

// DropOldest makes a full queue of [Concurrency] refuse the request that has
// waited longest, and not the newcomer.
func (l Limit) DropOldest() Limit {
	l.modifiers |= withDropOldest
	return l
}

// Upload makes [Bandwidth] pace request bodies in place of responses.
func (l Limit) Upload() Limit {
	l.modifiers |= withUpload
	return l
}

// String describes the limit, as in "100 per 1m (token-bucket, burst 20)".
func (l Limit) String() string {
	amount := fmt.Sprintf("%d per %s", l.n, shortDuration(l.window))
	switch l.form {
	case nil:
		return "no limit set"
	case &unlimited:
		return "unlimited"
	case &calendar:
		amount = fmt.Sprintf("%d per %s in %s", l.n, l.period, l.zone)
	case &concurrency:
		amount = fmt.Sprintf("%d in flight", l.n)
	case &bandwidth:
		amount = fmt.Sprintf("%d bytes per %s", l.n, shortDuration(l.window))
	}
	notes := []string{l.form.name}
	for i, note := range [...]string{
		fmt.Sprint("burst ", l.burst), "warm-up " + shortDuration(l.warmUp), fmt.Sprint("queue ", l.queue), "drop oldest", "upload",
	} {
		if l.has(1 << i) {
			notes = append(notes, note)
		}
	}
	return amount + " (" + strings.Join(notes, ", ") + ")"
}

// shortDuration is d.String() without the zeros that end "1h0m0s".
func shortDuration(d time.Duration) string {
	s := d.String()
	if strings.HasSuffix(s, "m0s") {
		s = strings.TrimSuffix(s, "0s")
	}
	if strings.HasSuffix(s, "h0m") {
		s = strings.TrimSuffix(s, "0m")
	}
	return s
}

// A Period is a unit of the clock or the calendar.
type Period uint8

// The periods. A Week starts on Monday.
const (
	Second Period = iota + 1
	Minute
	Hour
	Day
	Week
	Month
)

var periods = map[Period]struct {
	name    string
	longest time.Duration // daylight saving aside
}{
	Second: {"second", time.Second},
	Minute: {"minute", time.Minute},
	Hour:   {"hour", time.Hour},
	Day:    {"day", 24 * time.Hour},
	Week:   {"week", 7 * 24 * time.Hour},
	Month:  {"month", 31 * 24 * time.Hour},
}

// String returns the period's name in lower case.
func (p Period) String() string { return periods[p].name }

func (p Period) length() time.Duration { return periods[p].longest }
