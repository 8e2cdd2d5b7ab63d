package core

import (
	"fmt"
	"time"

	"github.com/sluice/sluice/core/internal/limits"
)

// ParseLimit reads a limit as [Limit.String] writes it: an amount, and in
// brackets the strategy and its modifiers.
//
//	100 per 1m (token-bucket, burst 20)
//	1000 per month in Europe/Berlin (calendar)
//	10 in flight (concurrency, queue 5, drop oldest)
//	adaptive (max 500, latency 2s)
//	unlimited
//
// Amounts may be written as in the policy file, and without brackets the
// strategy is [SlidingWindow], so "100/1m" is a limit too. The result is valid.
// Limits compare time zones by address, and each zone's name gives one address.
func ParseLimit(text string) (Limit, error) {
	terms, err := limits.Parse(text)
	if err != nil {
		return Limit{}, fmt.Errorf("sluice: limit %.128q: %w", text, err)
	}
	return Limit{terms}, nil
}

// String describes the limit, as in "100 per 1m (token-bucket, burst 20)".
func (l Limit) String() string { return l.terms.String() }

// MarshalText implements [encoding.TextMarshaler]. The text is that of String, or
// empty for the zero Limit. It returns an error for a limit that is not valid,
// or whose time zone cannot be loaded by its name.
func (l Limit) MarshalText() ([]byte, error) {
	if l == (Limit{}) {
		return nil, nil
	}
	text, err := l.terms.Text()
	if err != nil {
		return nil, fmt.Errorf("sluice: limit %q: %w", text, err)
	}
	return []byte(text), nil
}

// UnmarshalText implements [encoding.TextUnmarshaler]. It reads what [ParseLimit] does, and an empty
// text as the zero Limit. After an error, l is unchanged.
func (l *Limit) UnmarshalText(text []byte) error {
	if len(text) == 0 {
		*l = Limit{}
		return nil
	}
	parsed, err := ParseLimit(string(text))
	if err == nil {
		*l = parsed
	}
	return err
}

// Strategy returns the strategy's name in the text form, such as
// "token-bucket", or "" for the zero Limit.
func (l Limit) Strategy() string {
	if l.terms.Strategy == nil {
		return ""
	}
	return l.terms.Strategy.Name
}

// Count returns the number of requests, slots or bytes. It is 0 for [Adaptive]
// and [Unlimited].
func (l Limit) Count() int64 { return l.terms.Count }

// Window returns the span that Count is for: 31 days for a [Month], and 0 for
// [Concurrency], [Adaptive] and [Unlimited].
func (l Limit) Window() time.Duration { return l.terms.Window }

// Period returns the period of a [Calendar], or 0.
func (l Limit) Period() Period { return Period(l.terms.Period) }

// Zone returns the time zone of a [Calendar], or nil.
func (l Limit) Zone() *time.Location { return l.terms.Zone }

// StartsOn returns what [Limit.StartDay] has set, or 0.
func (l Limit) StartsOn() int { return l.terms.StartDay }

// BurstSize returns what [Limit.Burst] has set, or 0.
func (l Limit) BurstSize() int64 { return l.terms.Burst }

// WarmUpTime returns what [Limit.WarmUp] has set, or 0.
func (l Limit) WarmUpTime() time.Duration { return l.terms.WarmUp }

// QueueSize returns what [Limit.Queue] has set. Without that, it is Count for a
// [LeakyBucket] and otherwise 0.
func (l Limit) QueueSize() int64 { return l.terms.QueueSize() }

// DropsOldest reports whether the limit has [Limit.DropOldest].
func (l Limit) DropsOldest() bool { return l.terms.Has(limits.DropOldest) }

// IsUpload reports whether the limit has [Limit.Upload].
func (l Limit) IsUpload() bool { return l.terms.Has(limits.Upload) }

// MaxInFlight returns what [Limit.Max] has set, or 0.
func (l Limit) MaxInFlight() int64 { return l.terms.Max }

// MaxLatency returns what [Limit.Latency] has set, or 0.
func (l Limit) MaxLatency() time.Duration { return l.terms.Latency }
