package storetest

import (
	"strconv"
	"testing"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/store/driver"
)

var raised = core.SlidingWindow(100, time.Hour)

// startWithLog returns two replicas, or skips the test if their driver keeps no overrides.
func startWithLog(t *testing.T, start func(...core.Rule) *replica) (a, b *replica) {
	a = start(perUser)
	if _, ok := a.Driver.(driver.Log); !ok {
		t.Skip("the driver is not a driver.Log")
	}
	return a, start(perUser)
}

func (r *replica) overrides() int {
	all, err := r.Overrides(r.t.Context())
	must(r.t, err)
	return len(all)
}

func testOverrides(t *testing.T, start func(...core.Rule) *replica) {
	a, b := startWithLog(t, start)
	ctx := t.Context()
	expect(t, "admitted before", b.admitted("u", quota+1), quota)
	must(t, a.SetLimit(ctx, perUser.Name, user("u"), raised, 0))
	must(t, a.Deny(ctx, "user:mallory", 0))
	expect(t, "the denial on its own replica", a.enter("mallory").Reason, core.ReasonDenied)
	time.Sleep(time.Second)
	expect(t, "the denial on the other", b.enter("mallory").Reason, core.ReasonDenied)
	expect(t, "admitted under the raised limit", b.admitted("u", 5), 5)

	must(t, b.ClearLimit(ctx, perUser.Name, user("u")))
	must(t, b.Undeny(ctx, "user:mallory"))
	time.Sleep(time.Second)
	expect(t, "admitted once the denial is lifted", a.admitted("mallory", 1), 1)
	expect(t, "admitted once the limit is cleared", a.admitted("u", 1), 0)
	expect(t, "overrides left", a.overrides(), 0)
	changes, err := a.Changes(ctx)
	must(t, err)
	if expect(t, "changes", len(changes), 4); len(changes) > 0 {
		expect(t, "the latest", changes[0].Action, core.ActionUndeny)
	}
}

func testOverridesEnd(t *testing.T, start func(...core.Rule) *replica) {
	a, b := startWithLog(t, start)
	must(t, a.Deny(t.Context(), "user:mallory", time.Minute))
	time.Sleep(time.Minute - time.Millisecond)
	expect(t, "admitted just before the end", b.admitted("mallory", 1), 0)
	time.Sleep(time.Millisecond)
	expect(t, "admitted at the end", b.admitted("mallory", 1), 1)
	expect(t, "overrides of a new replica", start(perUser).overrides(), 0)
}

func testManyOverrides(t *testing.T, start func(...core.Rule) *replica) {
	const users = 200
	a, _ := startWithLog(t, start)
	for i := range users {
		must(t, a.SetLimit(t.Context(), perUser.Name, user(strconv.Itoa(i)), raised, 0))
	}
	must(t, a.ClearLimit(t.Context(), perUser.Name, user("0")))
	late := start(perUser)
	expect(t, "overrides", late.overrides(), users-1)
	expect(t, "the cleared limit", late.usage("0").Capacity, quota)
	expect(t, "a raised limit", late.usage("1").Capacity, 100)
}
