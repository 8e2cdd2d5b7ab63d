package admin

import (
	"fmt"
	"net/netip"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/internal/limits"
	"github.com/sluice/sluice/core/internal/quantity"
	"github.com/sluice/sluice/core/store"
)

// The functions in this file describe a change for its operator to confirm. A change needs confirming
// if it affects many clients or drops a count.

// limitEffect describes a limit for every client, or for a key that all clients share.
func limitEffect(q *query, c *change, k *key, limit core.Limit) string {
	rule := k.rule
	whom := everyClient
	if !q.Everyone {
		whom = fmt.Sprintf("all who share the key %q", c.Client)
	}
	if c.Action == core.ActionClear {
		if rule == nil {
			return fmt.Sprintf("The override for %s under rule %q will end. This replica has no such rule.", whom, q.Rule)
		}
		return fmt.Sprintf("The override for %s under rule %q will end. The rule's own limit is %s.", whom, q.Rule, rule.Limit)
	}

	var effect string
	switch {
	case limit == core.Unlimited():
		effect = fmt.Sprintf("Rule %q will be switched off for %s, banned or not, %s.", q.Rule, whom, lasting(q.length))
	case limit.Count() == 0 && limit.Strategy() != core.Adaptive().Strategy():
		effect = fmt.Sprintf("Rule %q will refuse all requests from %s %s.", q.Rule, whom, lasting(q.length))
	default:
		counts := "Counts start afresh."
		if counterOf(limit) == counterOf(k.usage.Limit) {
			counts = "Counts under that limit carry over."
		}
		effect = fmt.Sprintf("Rule %q will give %s %s %s, in place of %s. %s", q.Rule, whom, limit, lasting(q.length), k.usage.Limit, counts)
	}
	if q.Everyone {
		effect += " It comes before plans and clients' own overrides."
	}
	if rule.Shadow {
		effect += " The rule is in shadow, so it still refuses nobody."
	} else if limit != core.Unlimited() && !rule.IgnoreAllow {
		effect += " Clients on an allow list stay exempt."
	}
	return effect
}

// restartEffect describes a limit for one key that may not take over the key's count.
func restartEffect(c *change, k *key, limit core.Limit) string {
	if k.guessesLimit() && k.usage.Used == 0 {
		return fmt.Sprintf("The present limit of %s is not known. Its count will start afresh under %s, unless the strategy and the window are the same.", c.Client, limit)
	}
	return fmt.Sprintf("%s has used %d of %s. Its count will start afresh under %s. To keep the count, give a number alone, such as %d.",
		c.Client, k.usage.Used, k.usage.Limit, limit, limit.Count())
}

// counterOf returns a name that two limits share if one takes over the other's counts.
func counterOf(limit core.Limit) string {
	terms, err := limits.Parse(limit.String())
	if err != nil { // For example, a zone cannot be loaded by its name.
		return ""
	}
	return store.NewCounter("", terms.Role(), terms.Parameters()).Name()
}

func denialEffect(q *query, c *change, network netip.Prefix) string {
	whom := "every address in " + network.String()
	if network.Addr().Is4() {
		whom = fmt.Sprintf("all %d addresses in %s", uint64(1)<<(32-network.Bits()), network)
	}
	if c.Action == core.ActionUndeny {
		return fmt.Sprintf("Requests from %s will be let in again, unless another denial covers them.", whom)
	}
	effect := fmt.Sprintf("Requests from %s will be refused at every gate %s, even if they are on an allow list.", whom, lasting(q.length))
	if network.Contains(c.from) {
		effect += fmt.Sprintf(" That includes your own address, %s.", c.from)
	}
	return effect
}

func lasting(d time.Duration) string {
	if d == 0 {
		return "with no end"
	}
	return "for " + quantity.FormatDuration(d)
}
