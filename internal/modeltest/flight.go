package modeltest

import (
	"fmt"
	"slices"
	"time"

	"github.com/sluice/sluice/core"
)

// A flight is a request with its answer. One that was allowed is in flight until it ends.
type flight struct {
	request
	answer
	items   []*item
	settled bool
}

// admit charges the request to each rule that has allowed it.
func (m *model) admit(f *flight) {
	m.flights = append(m.flights, f)
	for _, it := range f.items {
		if !f.decisions[it.name].Allowed || it.limit.Strategy() == unlimited {
			continue
		}
		c := it.counter(it.limit)
		it.charge = c.charge(it.limit, f.at, it.cost)
		c.noteRequest(f.at, it.advance)
	}
}

// settle corrects the request's cost under each rule that has Settle.
func (m *model) settle(f *flight, now time.Time, actual int64) {
	f.settled = true
	for _, it := range f.items {
		if !it.settles {
			continue
		}
		switch c := it.counter(it.limit); {
		case it.charge == nil:
		case actual > it.cost:
			c.charge(it.limit, now, actual-it.cost)
			c.overdrawn = true
		case actual < it.cost:
			c.refund(it.charge, now, it.cost-actual)
			m.forgetRefusals(it)
		}
		it.cost = actual
	}
}

// finish ends a request with status, and checks what OnCharge has heard of it.
func (m *model) finish(f *flight, now time.Time, status int, heard []core.Charge) error {
	m.flights = slices.DeleteFunc(m.flights, func(other *flight) bool { return other == f })
	for _, it := range f.items {
		cost := m.close(f, it, now, status)
		if it.charge != nil && cost > 0 && it.ban > 0 && it.refunds {
			m.keep(it, now, cost)
		}
		var costs, want []int64
		for _, c := range heard {
			if c.Rule != it.name {
				continue
			}
			costs = append(costs, c.Cost)
			onTime := c.Time.Equal(f.at) || it.limit.Strategy() == leakyBucket && c.Time.After(f.at) // It is charged at its turn.
			if c.Limit != it.limit || c.Uncounted != (it.limit.Strategy() == unlimited) || it.charge != nil && !onTime {
				return fmt.Errorf("OnCharge has %+v for a request at %v under %v", c, f.at, it.limit)
			}
		}
		if it.rule.limit.Strategy() != concurrency {
			want = []int64{cost}
		} else if it.limit.Strategy() == unlimited {
			continue // The manual has no charge for slots, and one for Unlimited.
		}
		if !slices.Equal(costs, want) {
			return fmt.Errorf("OnCharge has the costs %v under rule %s, and should have %v", costs, it.name, want)
		}
	}
	return nil
}

// close applies the outcome to one rule, and returns the request's final cost.
func (m *model) close(f *flight, it *item, now time.Time, status int) int64 {
	resets := it.resets && status == statusReset
	refunds := it.refunds && core.Succeeded(status) && (!it.settles || !f.settled)
	switch {
	case !f.decisions[it.name].Allowed:
		return 0
	case !resets && !refunds && it.limit.Strategy() != concurrency:
		return it.cost
	case it.charge == nil:
	case resets:
		it.clear()
		m.forgetRefusals(it)
	case it.cost > 0:
		it.counter(it.limit).refund(it.charge, now, it.cost)
		if refunds {
			m.forgetRefusals(it)
		}
	}
	return 0
}

// keep counts a charge that was not refunded, and bans the key if there is no room for another like it.
func (m *model) keep(it *item, now time.Time, cost int64) {
	kept := it.kept(it.limit)
	kept.charge(it.limit, now, cost)
	least, most := kept.used(it.limit, now)
	switch {
	case fits(it.limit, most, cost):
	case now.Before(it.bannedUntil):
		if it.mayMiscountBans() && m.banEnd(it).After(it.bannedUntil) {
			m.strike(it, now)
		}
	case !fits(it.limit, least, cost) || m.banEnd(it).After(now):
		m.strike(it, now)
	}
}
