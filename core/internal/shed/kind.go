package shed

import (
	"runtime"

	"github.com/sluice/sluice/core/internal/quota"
	"github.com/sluice/sluice/core/internal/work"
)

// Plan implements [quota.Kind]. It gives the claim its route's present number of slots.
func (s *Group) Plan(c *quota.Claim, _ *quota.Budget) {
	route := s.route(c.Key, c.Route)
	counter, lane := route.Slots(c.Quota.Account.Main)
	c.Counter, c.Slot.Sizer = counter, route
	s.Pool.PlanInLane(c, lane)
}

// Hold implements [quota.Holder]. The slot has a lease of its own, since a stream gives it up early.
func (s *Group) Hold(c *quota.Claim, budget *quota.Budget, w *work.Work) {
	if !c.Result.Spent {
		return
	}
	lease := s.Pool.NewLease()
	lease.Add(c)
	w.AddMonitor(c.Slot.Sizer.(*Route).start(budget.Context, c, lease, &w.List))
	if !c.Shadow {
		// Handlers that are bound by the CPU queue in the scheduler, before any middleware,
		// where they hold no slot and add no latency. Going to the back of that queue with
		// a slot in hand shows it to the controller.
		runtime.Gosched()
	}
}
