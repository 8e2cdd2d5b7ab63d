package overload

import (
	"fmt"
	"slices"
	"testing"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/internal/bulk"
)

// The tests in this file are ordinary services that adaptive limiters are apt to get wrong.

var (
	noneRefused = target{
		"none refused",
		func(r result) bool { return r.refused == 0 },
		func(r result) string { return fmt.Sprintf("%.3f%% refused", r.refused) },
	}
	fewLate = target{
		"under 2% left waiting",
		func(r result) bool { return r.late < 2 },
		func(r result) string { return fmt.Sprintf("%.1f%% left waiting", r.late) },
	}
	cachedServed = target{
		"every cached request served",
		func(r result) bool { return r.cached == 100 },
		func(r result) string { return fmt.Sprintf("%.3f%% of the cached requests served", r.cached) },
	}
)

func TestBurstsOnAnIdleServiceAreServed(t *testing.T) {
	bursts := steady(0, 30*minute)
	bursts.burst = 200
	bursts.spread = ms
	bursts.gap = minute
	s := pool(1, 100*ms, bursts)
	s.unbounded = true
	s.work = uniform(70, 130)
	noneRefused.check(t, s.simulate(t, sluice, bursts.length))
}

// A hundred requests a second take 50 ms, except for one in ten that takes 5 s.
func TestSlowRequestsAmongQuickOnesAreServed(t *testing.T) {
	s := pool(54, 545*ms, steady(1, 3*minute))
	s.unbounded = true
	s.work = humps(0.1, 100, 0.1)
	noneRefused.check(t, s.simulate(t, sluice, 3*minute))
}

// The requests take 10 ms, except for one in fifty that takes 2 s.
func TestRefusalsEndAfterASpike(t *testing.T) {
	bulk.Only(t)
	s := pool(20, 50*ms, steady(0.37, minute/2), steady(3, 20), steady(0.37, recovery+minute))
	s.work = humps(0.02, 200, 0.1)
	s.deadline = 30
	noneRefused.check(t, s.simulate(t, sluice, minute))
}

// One request in ten never ends.
func TestHungRequestsDoNotBlockOthers(t *testing.T) {
	s := pool(10, 100*ms, steady(0.5, 5*minute))
	s.hanging = 0.1
	s.hangTime = 1e6
	noneRefused.check(t, s.simulate(t, sluice, 5*minute))
}

// Handlers stop when their client leaves, so no request seems to take longer than the deadline.
// The deadline is only four baselines, and a refusal must come before it.
func TestDeadlineDoesNotBecomeTheBaseline(t *testing.T) {
	bulk.Only(t)
	for name, s := range map[string]*service{
		"warm": surge(2, 3*minute, 8, 250*ms),
		"5x":   surge(5, 3*minute, 8, 250*ms),
		"cold": pool(8, 250*ms, steady(2, 3*minute)),
	} {
		t.Run(name, func(t *testing.T) {
			s.work = lognormal(0.06)
			s.deadline = 1
			s.leaves = true
			s.follows = true
			got := s.simulate(t, sluice, 2*minute)
			goodputOf(85).check(t, got)
			fewLate.check(t, got)
		})
	}
}

func TestCachedRouteIsServedBesideAnOverloadedOne(t *testing.T) {
	s := surge(2, minute, 8, 100*ms)
	s.cached = 0.5
	got := s.simulate(t, sluice, minute)
	cachedServed.check(t, got)
	goodputOf(85).check(t, got)
}

// The pool stops for 10 s, as under a table lock.
func TestCachedRouteIsServedThroughAStall(t *testing.T) {
	stall := steady(0.5, 10)
	stall.workers = 0
	s := pool(8, 50*ms, steady(0.5, minute/2), stall, steady(0.5, 10))
	s.cached = 0.5
	s.leaves = true
	s.follows = true
	cachedServed.check(t, s.simulate(t, sluice, 20))
}

func TestManyRoutesOnOnePool(t *testing.T) {
	bulk.Only(t)
	const overload = 90
	s := surge(2, overload, 8, 100*ms)
	s.costs = slices.Repeat([]float64{1}, 20)
	t.Run("the plain rule needs no key", func(t *testing.T) {
		goodputOf(85).check(t, s.simulate(t, sluice, minute))
	})
	// The whole overload counts, since with no limiter only its start has any goodput.
	t.Run("ByRoute is no worse than no limiter", func(t *testing.T) {
		byRoute := contestant{"Sluice by route", sluiceWith(core.Rule{Key: core.ByRoute()})}
		unlimited := s.simulate(t, noLimiter, overload)
		goodputOf(unlimited.goodput).check(t, s.simulate(t, byRoute, overload))
	})
}

// The workers are shared as a processor is, and handlers go on after their client has left.
// The routes with the longest work then answer nothing from which to learn their latency.
func TestColdStartInOverloadLimitsRoutesThatNeverAnswer(t *testing.T) {
	bulk.Only(t)
	s := pool(5, 30*ms, steady(5, minute))
	s.costs = []float64{0.2, 0.5, 1, 2, 3, 5}
	s.sharing = true
	s.leaves = true
	s.deadline = 0.7
	goodputOf(85).check(t, s.simulate(t, sluice, minute/3))
}
