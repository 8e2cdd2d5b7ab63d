// Package limits has the one table of strategies, and what follows from it:
// checking a limit, its text form, and its parameters for the arithmetic.
package limits

import (
	"cmp"
	"fmt"
	"time"

	"github.com/sluice/sluice/core/internal/quantity"
	"github.com/sluice/sluice/core/strategy"
)

// A Strategy is what the limits of one constructor have in common.
type Strategy struct {
	Name   string // in the policy file and the text form
	Counts Unit
	Takes  Modifiers
	// Delays is set if requests wait for their turn without a rule saying so.
	Delays bool
	// Draws is set if quota can be drawn ahead of need.
	Draws bool
	// Bare is set if a limit has no amount, and is written by the strategy's name.
	Bare bool

	kind strategy.Kind
	// parse reads the amount, such as "100/1m", and format writes it. They are
	// nil for a plain rate.
	parse  func(text string, costed bool) (Terms, error)
	format func(Terms) string
	// adjust changes the parameters of a plain rate to the limit's. It may be nil.
	adjust func(Terms, *strategy.Limit)
}

// A Unit is what a strategy counts, which decides the steps that a request takes.
type Unit uint8

// The units.
const (
	Requests Unit = iota // or their costs, in a span of time
	Slots                // held while a handler runs
	Bytes                // of a body, as they pass
	Nothing
)

// All lists the strategies.
var All []*Strategy

func define(s Strategy) *Strategy {
	All = append(All, &s)
	return &s
}

// The table. The policy file, the text form, the checks and the pipeline take
// all that they know of a strategy from its entry.
var (
	SlidingWindow = define(Strategy{Name: "sliding-window", kind: strategy.SlidingWindow, Draws: true})

	TokenBucket = define(Strategy{
		Name: "token-bucket", kind: strategy.TokenBucket, Takes: Burst | WarmUp, Draws: true,
		adjust: func(t Terms, p *strategy.Limit) {
			switch {
			case t.Has(WarmUp):
				p.Kind, p.WarmUp = strategy.WarmUp, t.WarmUp.Microseconds()
				p.Slack, p.Capacity = max(t.Burst-1, 0), max(t.Burst, t.Count)
			case t.Has(Burst):
				p.Capacity = t.Burst
			}
		},
	})

	LeakyBucket = define(Strategy{
		Name: "leaky-bucket", kind: strategy.LeakyBucket, Takes: Queue, Delays: true,
		adjust: func(t Terms, p *strategy.Limit) {
			p.Slack, p.Capacity = t.QueueSize(), max(t.QueueSize(), t.Count)
		},
	})

	FixedWindow = define(Strategy{Name: "fixed-window", kind: strategy.FixedWindow, Draws: true})

	Calendar = define(Strategy{
		Name: "calendar", kind: strategy.Calendar, Takes: Zone | StartDay, Draws: true, parse: parseCalendar,
		format: func(t Terms) string { return fmt.Sprintf("%d per %s in %s", t.Count, t.Period, t.Zone) },
	})

	Cooldown = define(Strategy{Name: "cooldown", kind: strategy.Cooldown, parse: parseCooldown})

	Concurrency = define(Strategy{
		Name: "concurrency", kind: strategy.Concurrency, Counts: Slots, Takes: Queue | DropOldest, parse: parseConcurrency,
		format: func(t Terms) string { return fmt.Sprintf("%d%s", t.Count, inFlight) },
		adjust: func(_ Terms, p *strategy.Limit) { p.Window = strategy.MaxSpan }, // a store may lease a slot for less
	})

	// Adaptive counts as Concurrency does, with a number that changes as it runs.
	Adaptive = define(Strategy{
		Name: "adaptive", kind: strategy.Concurrency, Counts: Slots, Takes: Max | Latency, Bare: true, parse: parseAdaptive,
		adjust: func(t Terms, p *strategy.Limit) {
			p.N, p.Window = cmp.Or(t.Max, strategy.MaxCount), strategy.MaxSpan
			p.Capacity = p.N
		},
	})

	Bandwidth = define(Strategy{
		Name: "bandwidth", kind: strategy.TokenBucket, Counts: Bytes, Takes: Upload, parse: parseBandwidth,
		format: func(t Terms) string {
			return fmt.Sprintf("%d bytes per %s", t.Count, quantity.FormatDuration(t.Window))
		},
		adjust: func(t Terms, p *strategy.Limit) { p.Capacity = t.AmountIn(time.Second) },
	})

	Unlimited = define(Strategy{
		Name: "unlimited", kind: strategy.Unlimited, Counts: Nothing, Bare: true, parse: parseUnlimited,
		adjust: func(_ Terms, p *strategy.Limit) {
			p.N, p.Capacity, p.Window = strategy.MaxCount, strategy.MaxCount, time.Second.Microseconds()
		},
	})
)
