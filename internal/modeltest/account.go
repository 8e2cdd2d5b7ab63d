package modeltest

import (
	"cmp"
	"time"

	"github.com/sluice/sluice/core"
)

// An account is all that the model knows of one key under one rule.
type account struct {
	rule
	counters map[countName]*counter
	override override

	bannedAt, bannedUntil, pausedUntil time.Time
	// lastBan is the length of the last ban that the key has earned, and forgiven is
	// when that stops doubling the next.
	lastBan  time.Duration
	forgiven time.Time
}

// A countName is what limits must have in common to share a count.
type countName struct {
	strategy string
	window   time.Duration
	kept     bool // It counts only the charges that were kept, towards a ban.
}

// An override is an operator's limit. It has no end if until is zero.
type override struct {
	limit core.Limit
	until time.Time
}

// at returns the override's limit if that is in force, and otherwise the zero Limit.
func (o override) at(now time.Time) core.Limit {
	if o.until.IsZero() || now.Before(o.until) {
		return o.limit
	}
	return core.Limit{}
}

func (a *account) counter(l core.Limit) *counter {
	return a.named(countName{l.Strategy(), l.Window(), false})
}

func (a *account) kept(l core.Limit) *counter {
	return a.named(countName{l.Strategy(), l.Window(), true})
}

func (a *account) named(name countName) *counter {
	if a.counters[name] == nil {
		a.counters[name] = new(counter)
	}
	return a.counters[name]
}

// clear forgets the key's usage under the item's limit and the rule's own, but for its slots.
func (it *item) clear() {
	for _, l := range []core.Limit{it.limit, it.rule.limit, it.pro} {
		if l != (core.Limit{}) && l.Strategy() != concurrency {
			it.counter(l).history, it.kept(l).history = nil, nil
		}
	}
}

func (a *account) unban() {
	a.bannedUntil, a.pausedUntil, a.forgiven = time.Time{}, time.Time{}, time.Time{}
}

// heldUntil returns the end of the key's ban or pause.
func (a *account) heldUntil() time.Time { return later(a.bannedUntil, a.pausedUntil) }

// hold bans or pauses the key. A pause and a ban at once are a ban until the later end.
func (a *account) hold(how action, now time.Time, d time.Duration) {
	until := later(a.heldUntil(), now.Add(d))
	if how == pause && !a.bannedUntil.After(now) {
		a.pausedUntil = until
		return
	}
	a.bannedAt, a.bannedUntil = now, until
	if a.forgiven.After(now) {
		a.forgiven = later(a.forgiven, until)
	}
}

// strike starts the ban that the item's key has earned.
func (m *model) strike(it *item, now time.Time) {
	length, longest := it.ban, cmp.Or(it.banMax, it.ban)
	switch {
	case it.lastBan > 0 && it.mayMiscountBans():
		length = min(max(m.banEnd(it).Sub(now), it.ban), longest)
	case now.Before(it.forgiven):
		length = min(2*it.lastBan, longest)
	}
	it.hold(ban, now, length)
	it.lastBan, it.forgiven = length, it.bannedUntil.Add(max(longest, it.limit.Window()))
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
