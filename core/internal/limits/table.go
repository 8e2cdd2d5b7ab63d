// Package limits has the one table of strategies, and what follows from the table: a limit's
// validation, its text form, and its parameters for the arithmetic.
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
	// Name is the strategy's name in the policy file and the text form.
	Name   string
	Counts Unit
	Takes  Modifiers
	// Delays is set if requests wait for a reserved time even when their rule does not ask them to.
	Delays bool
	// Draws is set if quota can be prefetched.
	Draws bool
	// Bare is set if a limit has no amount, and is written by the strategy's name.
	Bare bool

	kind strategy.Kind
	// parse reads the amount, such as "100/1m", and format writes the amount. Both are nil for a plain
	// rate.
	parse  func(text string, costed bool) (Terms, error)
	format func(Terms) string
	// adjust changes the parameters of a plain rate to those of the limit. It may be nil.
	adjust func(Terms, *strategy.Limit)
}

// A Unit is what a strategy counts. It decides how a request waits and what the request holds.
type Unit uint8

// These are the units.
const (
	Requests Unit = iota // Requests, or their costs, are counted in a span of time.
	Slots                // Slots are held while a handler runs.
	Bytes                // Bytes of a body are counted as they pass.
	Nothing
)

// All lists the strategies.
var All []*Strategy

func define(s Strategy) *Strategy {
	All = append(All, &s)
	return &s
}

// This is the table of strategies. The policy file, the text form, the checks and the pipeline take
// all that they know of a strategy from its entry.
var (
	SlidingWindow = define(Strategy{Name: "sliding-window", kind: strategy.SlidingWindow, Draws: true})

	TokenBucket = define(Strategy{
		Name: "token-bucket", kind: strategy.TokenBucket, Takes: Burst | WarmUp, Draws: true,
		adjust: func(t Terms, p *strategy.Limit) {
			switch {
			case t.Has(WarmUp):
				p.Kind = strategy.WarmUp
				p.WarmUp = t.WarmUp.Microseconds()
				p.Slack = max(t.Burst-1, 0)
				p.Capacity = max(t.Burst, t.Count)
			case t.Has(Burst):
				p.Capacity = t.Burst
			}
		},
	})

	LeakyBucket = define(Strategy{
		Name: "leaky-bucket", kind: strategy.LeakyBucket, Takes: Queue, Delays: true,
		adjust: func(t Terms, p *strategy.Limit) {
			p.Slack = t.QueueSize()
			p.Capacity = max(t.QueueSize(), t.Count)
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
		adjust: func(_ Terms, p *strategy.Limit) { p.Window = strategy.MaxSpan }, // A store may lease a slot for less.
	})

	// Adaptive counts as Concurrency does, with a number of slots that changes at run time.
	Adaptive = define(Strategy{
		Name: "adaptive", kind: strategy.Concurrency, Counts: Slots, Takes: Max | Latency, Bare: true, parse: parseAdaptive,
		adjust: func(t Terms, p *strategy.Limit) {
			p.N = cmp.Or(t.Max, strategy.MaxCount)
			p.Window = strategy.MaxSpan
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
			p.N = strategy.MaxCount
			p.Capacity = strategy.MaxCount
			p.Window = time.Second.Microseconds()
		},
	})
)
