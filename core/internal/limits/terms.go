package limits

import (
	"errors"
	"fmt"
	"time"

	"github.com/sluice/sluice/core/internal/quantity"
	"github.com/sluice/sluice/core/strategy"
)

// Terms are what a limit says. They are comparable.
type Terms struct {
	Strategy *Strategy // Strategy is nil if the limit is not set.
	Count    int64
	Window   time.Duration // Window is 0 unless the count is for a span of time.
	Period   Period
	StartDay int
	Zone     *time.Location

	Modifiers         Modifiers // Modifiers has those that were given.
	Burst, Queue, Max int64
	WarmUp, Latency   time.Duration
}

// Has reports whether one of the modifiers has been given.
func (t Terms) Has(m Modifiers) bool { return t.Modifiers&m != 0 }

// QueueSize returns how many requests of one key may wait, by the limit alone.
func (t Terms) QueueSize() int64 {
	if !t.Has(Queue) && t.Strategy != nil && t.Strategy.Delays {
		return t.Count
	}
	return t.Queue
}

// AmountIn returns the limit's share of d: at least 1, and at most its count.
func (t Terms) AmountIn(d time.Duration) int64 {
	return max(int64(float64(t.Count)*min(d.Seconds()/t.Window.Seconds(), 1)), 1)
}

// Check returns what is wrong with the terms.
func (t Terms) Check() error {
	s := t.Strategy
	if s == nil {
		return errors.New("it is not set; use one such as core.SlidingWindow(100, time.Minute), or core.Unlimited()")
	}
	for _, m := range AllModifiers {
		if t.Has(m.Bit &^ s.Takes) {
			return m.Mismatch(s, "limit")
		}
	}
	switch {
	case t.Count < 0 || t.Count > strategy.MaxCount:
		return fmt.Errorf("the count is %d; it must be from 0 to 10^15", t.Count)
	case s.Takes&Zone != 0 && t.Period.Length() == 0:
		return errors.New("the period is unknown; use one from core.Second to core.Month")
	case s.Takes&Zone != 0 && t.Zone == nil:
		return errors.New("the zone is nil; use time.UTC, or one from time.LoadLocation")
	case t.Has(StartDay) && t.Period != Month:
		return Errorf("%s needs a limit by the month, but this one is by the %s", Field("StartDay"), t.Period)
	case t.Has(StartDay) && (t.StartDay < 1 || t.StartDay > lastDay):
		return fmt.Errorf("the start day is %d; it must be from 1 to 31", t.StartDay)
	case t.Has(Burst) && (t.Burst < 1 || t.Burst > strategy.MaxCount):
		return fmt.Errorf("the burst is %d; it must be from 1 to 10^15", t.Burst)
	case t.Queue < 0 || t.Queue > strategy.MaxCount:
		return fmt.Errorf("the queue is %d; it must be from 0 to 10^15", t.Queue)
	case t.Has(DropOldest) && t.Queue == 0:
		return Errorf("%s needs a queue to drop from; add one with %s", Field("DropOldest"), Field("Queue"))
	case t.Has(WarmUp) && CheckSpan(t.WarmUp) != nil:
		return fmt.Errorf("the warm-up %w", CheckSpan(t.WarmUp))
	case t.Has(Max) && (t.Max < 1 || t.Max > strategy.MaxCount):
		return fmt.Errorf("the max is %d; it must be from 1 to 10^15", t.Max)
	case t.Has(Latency) && CheckSpan(t.Latency) != nil:
		return fmt.Errorf("the latency %w", CheckSpan(t.Latency))
	case (s.Counts == Requests || s.Counts == Bytes) && CheckSpan(t.Window) != nil:
		return fmt.Errorf("the window %w", CheckSpan(t.Window))
	}
	return nil
}

// CheckSpan returns what is wrong with a window, a wait or a ban, as the rest of
// a sentence that starts with the field's name.
func CheckSpan(d time.Duration) error {
	if d < time.Millisecond || d > quantity.MaxSpan {
		return fmt.Errorf("is %v; it must be from 1ms to ten years", d)
	}
	return nil
}

// Parameters returns valid terms as the arithmetic takes them.
func (t Terms) Parameters() strategy.Limit {
	p := strategy.Limit{Kind: t.Strategy.kind, N: t.Count, Window: t.Window.Microseconds(), Capacity: t.Count, Zone: t.Zone, StartDay: t.StartDay}
	if adjust := t.Strategy.adjust; adjust != nil {
		adjust(t, &p)
	}
	if p.N == 0 {
		p.Capacity = 0
	}
	return p
}

// Role distinguishes the limit's counter from other counters of its rule with the same arithmetic and
// window. Roles are part of storage format 1.
func (t Terms) Role() string {
	switch {
	case t.Has(Upload):
		return "upload"
	case t.Strategy.Counts == Bytes:
		return "download"
	case t.Strategy == Adaptive:
		return "adaptive"
	}
	return ""
}
