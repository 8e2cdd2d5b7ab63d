package core_test

import (
	"errors"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/sluice/sluice/core"
)

func apiRule(n int64) core.Rule {
	return core.Rule{Name: "api", Limit: core.SlidingWindow(n, time.Hour)}
}

// replacedBy closes d, and returns a gate of the same limiter with the rule.
func (d door) replacedBy(rule core.Rule) door {
	d.t.Helper()
	d.Close()
	gate, err := d.Limiter().Gate(rule)
	if err != nil {
		d.t.Fatal(err)
	}
	return door{gate, d.t}
}

func TestAClosedGateGivesUpItsNamesAndKeepsTheCounts(t *testing.T) {
	onEachStore(t, func(t *testing.T, old door) {
		old.allows(client, 1)
		old.Close()
		_, err := old.Limiter().Peek(t.Context(), "api", client)
		equal(t, "the rule is unknown", errors.Is(err, core.ErrUnknownRule), true)
		equal(t, "an update fails", old.Update(core.Policy{Rules: old.Rules()}) != nil, true)
		old.allows(client, 0)

		d := old.replacedBy(apiRule(5))
		d.allows(client, 2)
		old.refuses(client, core.ReasonLimit, time.Hour)
		equal(t, "the capacity", d.peek("api", client).Capacity, 5)
	}, apiRule(2))
}

func TestSlotsOutlastTheirGate(t *testing.T) {
	slots := func(wait time.Duration) core.Rule {
		return core.Rule{Name: "slots", Limit: core.Concurrency(1), Wait: wait}
	}
	onEachStore(t, func(t *testing.T, old door) {
		held := old.allows(client, 0)
		d := old.replacedBy(slots(time.Minute))
		start := time.Now()
		time.AfterFunc(time.Second, func() { held.Done(200) })
		d.allows(client, 0).Done(200)
		equal(t, "the wait", time.Since(start), time.Second)
	}, slots(0))
}

// A name is taken exactly while an open gate has it, however often and in whatever order gates are closed.
func TestANameIsHeldByOpenGatesOnly(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	limiter := newDoor(t, core.Config{}).Limiter()
	var made, open []*core.Gate
	for range 500 {
		if len(made) > 0 && random.IntN(3) > 0 {
			gate := made[max(len(made)-1-random.IntN(3), 0)]
			if len(open) > 2 {
				gate = open[0]
			}
			gate.Close()
			open = slices.DeleteFunc(open, func(g *core.Gate) bool { return g == gate })
		} else {
			rule := apiRule(1 + random.Int64N(2))
			gate, err := limiter.Gate(rule)
			equal(t, "the name is free or equal", err == nil, len(open) == 0 || open[0].Rules()[0].Limit == rule.Limit)
			if err == nil {
				made, open = append(made, gate), append(open, gate)
			}
		}
		equal(t, "rules in force", len(slices.Collect(limiter.RuleNames())), len(open))
	}
}
