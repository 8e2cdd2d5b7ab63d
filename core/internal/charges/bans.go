package charges

import (
	"slices"

	"github.com/sluice/sluice/core/internal/counters"
	"github.com/sluice/sluice/core/strategy"
)

// A ban is kept with a key's count, so that checking for a ban costs nothing. A rule may have several
// counters, and a change of plan or an override must not be a way out of a ban. This file has
// everything that copies a ban from counter to counter.

// OnAll returns items that apply op to the item's key, on each of the family's main counters.
func (a *Account) OnAll(it *counters.Item, op strategy.Op) (items []*counters.Item) {
	for _, c := range a.Family {
		items = append(items, it.On(c.Main, op))
	}
	return items
}

// SpreadBan copies a ban that the item has started to the family's other counters.
func (a *Account) SpreadBan(set *counters.Set, it *counters.Item) {
	started := it.Result.Ban > 0 && !it.Result.Paused && (it.Result.Receipt != 0 || it.Verb == strategy.Strike)
	if started && len(a.Family) > 1 {
		_ = set.Complete(a.OnAll(it, repeatBan(&it.Result))...) // After a failure the ban holds locally, and is written back.
	}
}

// BanCheck returns an item that looks for a ban from before an override moved the item to another
// counter. a is the rule's own account. The result is nil if the item's counter has such bans already.
func (a *Account) BanCheck(it *counters.Item) *counters.Item {
	same := func(c Counters) bool { return c.Main.Hash() == it.Counter.Hash() }
	if it.Counter.Limit.Kind == strategy.Unlimited || len(a.Family) == 0 || slices.ContainsFunc(a.Family, same) {
		return nil
	}
	check := it.Look()
	check.Counter = a.Family[0].Main
	return check
}

// HeedBan gives the item the ban that check has found, if that ban is longer than the item's own or
// turns its pause into a ban. It reports whether the item has changed. check may be nil.
func HeedBan(it, check *counters.Item) bool {
	if check == nil {
		return false
	}
	d := &it.Result
	found := &check.Result
	if found.Ban < d.Ban || found.Ban == d.Ban && (found.Paused || !d.Paused) {
		return false
	}
	d.SetBan(found)
	return true
}

// AdoptBan calls [HeedBan], and also copies the ban to the item's own counter, where later requests
// meet the ban before they spend anything.
func AdoptBan(set *counters.Set, it, check *counters.Item) {
	if !HeedBan(it, check) {
		return
	}
	_ = set.Complete(it.Then(repeatBan(&it.Result))) // After a failure the next check finds the ban again.
	if it.Shadow {
		set.GiveBack([]*counters.Item{it}) // The request may go ahead, and then nothing else refunds the item.
	}
}

// repeatBan returns the operation that gives another counter the ban or the pause in d.
func repeatBan(d *strategy.Decision) strategy.Op {
	if d.Paused {
		return strategy.Op{Verb: strategy.Pause, Span: d.Ban}
	}
	return strategy.Op{Verb: strategy.Ban, Span: d.Ban}
}

// A keptCharge is an item that has charged its account's Kept counter.
type keptCharge struct {
	account *Account
	*counters.Item
}

// strike bans the keys whose kept charges leave no room for another.
func (b *Bill) strike(kept []keptCharge) {
	var strikes []*counters.Item
	var accounts []*Account
	for _, k := range kept {
		if k.Result.Spent && k.Result.Remaining < k.Cost {
			strikes = append(strikes, k.On(k.account.Main, strategy.Op{Verb: strategy.Strike}))
			accounts = append(accounts, k.account)
		}
	}
	_ = b.counters.Complete(strikes...) // After a failure the bans hold locally, and are written back.
	for i, it := range strikes {
		accounts[i].SpreadBan(b.counters, it)
	}
}
