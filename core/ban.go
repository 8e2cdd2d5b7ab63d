package core

import (
	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/strategy"
)

// A ban is kept with a key's count, so checking it costs nothing. A rule whose
// plans have several counters therefore has it written to each.

// addToAll adds op for each of the counters of c's rule.
func (b *batch) addToAll(c *claim, key store.Digest, op strategy.Op) {
	each := *c
	for _, each.quota = range including(c.rule.quotas.distinct, c.quota) {
		b.addOp(&each, each.quota.counter, key, op)
	}
}

// addResets adds the operations that clear the key's usage under c's rule.
// Slots are left to the handlers that hold them.
func (b *batch) addResets(c *claim, key store.Digest) {
	each := *c
	for _, each.quota = range including(c.rule.quotas.distinct, c.quota) {
		for _, counter := range []*store.Counter{each.quota.counter, each.quota.kept} {
			if counter != nil && !each.quota.isSlot() {
				b.addOp(&each, counter, key, strategy.Op{Verb: strategy.Reset})
			}
		}
	}
}

// spreadBans copies each ban that b has started to its rule's other counters.
func (l *Limiter) spreadBans(b *batch) {
	for i := range b.claims {
		c, op, d := &b.claims[i], &b.ops[i], &b.results[i]
		if d.Ban > 0 && (d.Receipt != 0 || op.Verb == strategy.Strike) && len(including(c.rule.quotas.distinct, c.quota)) > 1 {
			var bans batch
			bans.addToAll(c, op.Key, strategy.Op{Verb: strategy.Ban, Span: d.Ban})
			l.finish(&bans)
		}
	}
}

// strike bans the keys whose kept charges, as b has just counted them, leave no
// room for another.
func (l *Limiter) strike(b *batch) {
	var strikes batch
	for i := range b.claims {
		c, op, d := &b.claims[i], &b.ops[i], &b.results[i]
		if op.Verb == strategy.Charge && d.Spent && d.Remaining < op.Cost {
			strikes.addOp(c, c.quota.counter, op.Key, strategy.Op{Verb: strategy.Strike})
		}
	}
	l.finish(&strikes)
	l.spreadBans(&strikes)
}
