// Package charges changes what a request was charged, once the outcome of its work is known. It
// settles reservations, refunds, resets and bans. It then reports the final cost, and finds the
// warnings that are due.
package charges

import (
	"github.com/sluice/sluice/core/internal/counters"
	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/strategy"
)

// An Account says how one limit of a rule is charged. It does not change.
type Account struct {
	Name            string // Name is the rule's name.
	Settle          bool
	Refund, ResetOn func(status int) bool
	// Reported is set if a charge's cost is reported when its work ends, and so cannot change later.
	Reported bool

	Counters
	// Family has one entry for each distinct counter among the rule's limits, including this limit. A
	// ban is written to every entry.
	Family []Counters
}

// Counters are the counters of one limit.
type Counters struct {
	Main *store.Counter
	// Kept counts the charges that were not refunded. It is nil unless the rule has both refunds and
	// bans. Main cannot start such a ban, because Main also counts the requests in flight.
	Kept *store.Counter
	// Thresholds is nil unless the rule warns.
	Thresholds *Thresholds
}

// Open reports whether a charge to the account may change after it is made.
func (a *Account) Open() bool { return a.Settle || a.Refund != nil || a.ResetOn != nil }

// Resets returns the operations that clear the usage and the warnings of the item's key. Slots are
// left to the handlers that hold them.
func (a *Account) Resets(it *counters.Item) (items []*counters.Item) {
	for _, c := range a.Family {
		for _, counter := range []*store.Counter{c.Main, c.Kept} {
			if counter != nil && counter.Limit.Kind != strategy.Concurrency {
				items = append(items, it.On(counter, strategy.Op{Verb: strategy.Reset}))
			}
		}
		if c.Thresholds != nil {
			for _, m := range c.Thresholds.marks {
				items = append(items, it.On(m.counter, strategy.Op{Verb: strategy.Reset}))
			}
		}
	}
	return items
}
