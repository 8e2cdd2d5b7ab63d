// Package charges changes what a request was charged once its work shows more:
// it settles reservations, refunds and resets by the outcome, and bans. It then
// tells of the final cost, and finds the warnings that are due.
package charges

import (
	"github.com/sluice/sluice/core/internal/counters"
	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/strategy"
)

// An Account is how one limit of a rule is charged. It does not change.
type Account struct {
	Name            string // the rule's
	Settle          bool
	Refund, ResetOn func(status int) bool
	// Reported says that a charge's cost is made known when its work ends, and so cannot change later.
	Reported bool

	Counters
	// Family has one entry for each distinct counter among this limit and the
	// rule's others. A ban is written to each of them.
	Family []Counters
}

// Counters are the counters of one limit.
type Counters struct {
	Main *store.Counter
	// Kept counts the charges that were not refunded, in a rule with both refunds
	// and bans, and is otherwise nil. Main cannot start such a ban, as it also
	// holds the requests that are still in flight.
	Kept *store.Counter
	// Thresholds is nil unless the rule warns.
	Thresholds *Thresholds
}

// Open reports whether a charge to the account may change after it is made.
func (a *Account) Open() bool { return a.Settle || a.Refund != nil || a.ResetOn != nil }

// Resets returns the operations that clear the usage of its key, and its warnings.
// Slots are left to the handlers that hold them.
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
