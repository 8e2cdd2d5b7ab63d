package remote

import (
	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/strategy"
)

// RollBack takes back the part of a batch that has been spent, where the batch could not
// be applied in one place and another part has been refused. It refunds each Spend among ops that its result shows as charged, and
// makes that result read as if nothing had been.
//
// apply does the refunds and returns their results; refunds[n] is for ops[of[n]].
// It is not called if there are none. A refund that gets no answer leaves an
// overcharge, which never admits too much.
func RollBack(ops []store.Op, results []strategy.Decision, apply func(refunds []store.Op, of []int) []strategy.Decision) {
	var refunds []store.Op
	var of []int
	for i, op := range ops {
		if results[i].Spent && op.Verb == strategy.Spend {
			op.Op = strategy.Op{Verb: strategy.Refund, Cost: op.Cost, Receipt: results[i].Receipt}
			refunds, of = append(refunds, op), append(of, i)
		}
	}
	if refunds == nil {
		return
	}
	for n, after := range apply(refunds, of) {
		d := &results[of[n]]
		d.Spent, d.Receipt = false, 0
		if after.Verdict != strategy.Unknown {
			d.Now, d.Used, d.Remaining, d.Reset = after.Now, after.Used, after.Remaining, after.Reset
		}
	}
}
