package core

import (
	"time"

	"github.com/sluice/sluice/core/strategy"
)

// retryRenewal is how soon a lease that could not be renewed is tried again.
const retryRenewal = time.Second

// renewLater schedules the renewal of the ticket's leases, given the last
// results for them. The caller holds t.leasing.
func (t *ticket) renewLater() {
	var next time.Duration
	for i := range t.slots.claims {
		if c := &t.slots.claims[i]; t.limiter.shared != nil && !c.quota.local {
			period := micros(t.slots.results[i].Reset) / 3
			if c.standIn {
				period, c.standIn = retryRenewal, false
			}
			if next == 0 || period < next {
				next = max(period, time.Millisecond)
			}
		}
	}
	if next > 0 {
		t.renewal = time.AfterFunc(next, t.renew)
	}
}

// renew also puts back a slot that the store has lost, or never had.
func (t *ticket) renew() {
	t.leasing.Lock()
	defer t.leasing.Unlock()
	if t.holders > 0 {
		t.applyToSlots(strategy.Charge)
		t.renewLater()
	}
}

func (t *ticket) applyToSlots(verb strategy.Verb) {
	for i := range t.slots.ops {
		t.slots.ops[i].Verb = verb
	}
	t.limiter.finish(&t.slots)
}

// retain keeps the ticket's slots until the function that it returns is called.
func (t *ticket) retain() (release func()) {
	t.leasing.Lock()
	defer t.leasing.Unlock()
	if t.holders == 0 {
		return func() {}
	}
	t.holders++
	return t.letGo
}

// letGo releases the slots once their last holder has finished.
func (t *ticket) letGo() {
	t.leasing.Lock()
	defer t.leasing.Unlock()
	if t.holders--; t.holders > 0 {
		return
	}
	if t.renewal != nil {
		t.renewal.Stop()
	}
	t.applyToSlots(strategy.Refund)
	for i := range t.slots.claims {
		t.slots.claims[i].rule.slots.Add(-1)
	}
	t.limiter.wakeQueues(&t.slots)
}
