package admin

import (
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/core"
)

func onRoute(route, plan string) *core.Request {
	return &core.Request{Plan: plan, Parts: map[string]string{"route": route}}
}

func TestLimitHasAHistoryThatNobodyHadToWatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t, core.Config{}, perUser, core.Rule{Name: "load", Limit: core.Adaptive().Latency(time.Millisecond)})
		time.Sleep(10 * time.Second)
		for i := range 500 {
			req := onRoute("/search", "")
			req.User = fmt.Sprint(i)
			pass, _ := r.gate.Enter(t.Context(), req)
			time.Sleep(10 * time.Millisecond)
			pass.Done(200)
		}
		now := r.get().Shedding
		equal(t, "the rules", fmt.Sprint(len(now), now[0].Rule, now[0].Routes, now[0].Cause), "1load[/search]latency")
		limits := now[0].LimitBySecond
		equal(t, "seconds", len(limits), historySeconds)
		equal(t, "the first second with a limit", slices.IndexFunc(limits, func(n int64) bool { return n > 0 }), historySeconds-5)

		time.Sleep(4 * time.Minute)
		later := r.get().Shedding[0].LimitBySecond
		equal(t, "the same seconds, later", fmt.Sprint(later[:60]), fmt.Sprint(limits[240:]))
		equal(t, "the limit while idle", slices.Max(later[60:]), 0)
		time.Sleep(time.Hour)
		equal(t, "the limit after an hour", slices.Max(r.get().Shedding[0].LimitBySecond), 0)
	})
}

func TestShedRoutesAndPlansAreCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t, core.Config{}, core.Rule{Name: "load", Limit: core.Adaptive().Max(1), Wait: time.Millisecond})
		held, _ := r.gate.Enter(t.Context(), onRoute("/search", "pro"))
		r.send(onRoute("/export", "pro"), 1)
		r.send(onRoute("/search", "free"), 3)
		equal(t, "shed", fmt.Sprint(r.get().Shedding[0].Shed), "[{/search free 3} {/export pro 1}]")
		for i := range 100 {
			r.send(onRoute("/search", fmt.Sprint(i)), 1)
		}
		held.Done(200)
		flooded := r.get().Shedding[0]
		equal(t, "groups in a flood", len(flooded.Shed), maxShedGroups)
		equal(t, "the rest", flooded.ShedOther, 102-maxShedGroups)

		time.Sleep(5 * time.Minute)
		equal(t, "groups after five minutes", len(r.get().Shedding[0].Shed), 0)
		equal(t, "update", r.gate.Update(core.Policy{Rules: []core.Rule{perUser}}), nil)
		equal(t, "rules after a reload", len(r.get().Shedding)+len(r.shedding.rules), 0)
	})
}
