package admin

import (
	"fmt"
	"slices"
	"strings"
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
		now := r.getFleet("").Shedding
		equal(t, "the rules", fmt.Sprint(len(now), now[0].Rule, now[0].Routes, now[0].Cause), "1load[/search]latency")
		limits := now[0].LimitBySecond
		equal(t, "seconds", len(limits), historySeconds)
		equal(t, "the first second with a limit", slices.IndexFunc(limits, func(n uint64) bool { return n > 0 }), historySeconds-5)

		time.Sleep(4 * time.Minute)
		later := r.getFleet("").Shedding[0].LimitBySecond
		equal(t, "the same seconds, later", fmt.Sprint(later[:60]), fmt.Sprint(limits[240:]))
		equal(t, "the limit while idle", slices.Max(later[60:]), 0)
		time.Sleep(time.Hour)
		equal(t, "the limit after an hour", slices.Max(r.getFleet("").Shedding[0].LimitBySecond), 0)
	})
}

func TestShedRoutesAndPlansAreCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t, core.Config{}, core.Rule{Name: "load", Limit: core.Adaptive().Max(1), Wait: time.Millisecond})
		held, _ := r.gate.Enter(t.Context(), onRoute("/search", "pro"))
		r.send(onRoute("/export", "pro"), 1)
		r.send(onRoute("/search", "free"), 3)
		equal(t, "shed", fmt.Sprint(r.getFleet("").Shedding[0].Shed), "[{{/search free} 3} {{/export pro} 1}]")
		for i := range 100 {
			r.send(onRoute("/search", fmt.Sprint(i)), 1)
		}
		held.Done(200)
		flooded := r.getFleet("").Shedding[0]
		equal(t, "groups in a flood", len(flooded.Shed), maxShedGroups)
		equal(t, "the rest", flooded.ShedOther, 102-maxShedGroups)

		time.Sleep(5 * time.Minute)
		equal(t, "groups after five minutes", len(r.getFleet("").Shedding[0].Shed), 0)
		equal(t, "update", r.gate.Update(core.Policy{Rules: []core.Rule{perUser}}), nil)
		equal(t, "rules after a reload", len(r.getFleet("").Shedding)+len(r.shedding.rules), 0)
	})
}

func TestSheddingIsTheFleets(t *testing.T) {
	for secret, want := range map[string]string{
		"secret": "[{{/search free} 5} {{acme.example acme} 1}]",
		"":       "[{{/search free} 5} {{(hidden) (hidden)} 1}]",
	} {
		onCluster(t, secret, func(t *testing.T, c *cluster) {
			load := core.Rule{Name: "load", Limit: core.Adaptive().Max(1), Wait: time.Millisecond}
			priced := core.Rule{Name: "priced", Key: core.Global(), Limit: core.Unlimited(), Plans: map[string]core.Limit{"free": core.SlidingWindow(100, time.Hour)}}
			a, b := c.start("a", load, priced), c.start("b", load, priced)
			for _, m := range []member{a, b} {
				held, _ := m.gate.Enter(t.Context(), onRoute("/search", "free"))
				m.send(onRoute("/search", "free"), 2)
				if m == b {
					m.send(onRoute("/search", "free"), 1)
					m.send(onRoute("acme.example", "acme"), 1)
				}
				held.Done(200)
			}
			time.Sleep(time.Minute)
			equal(t, "a host, or a plan that no rule lists, is in a summary", strings.Contains(string(*b.lastPut.Load()), "acme"), false)
			both, alone := a.getFleet("").Shedding[0], a.getFleet("b").Shedding[0]
			equal(t, "shed", fmt.Sprint(both.Shed), want)
			equal(t, "replicas with a limit", both.Limited, 2)
			equal(t, "the limits of the last minute", fmt.Sprint(slices.Compact(both.LimitBySecond[historySeconds-60:])), "[2]")
			equal(t, "shed by one", alone.Shed[0].Requests, 3)
			equal(t, "the limit of one", alone.LimitBySecond[historySeconds-1], 1)

			time.Sleep(4 * time.Minute)
			f := a.getFleet("")
			equal(t, "replicas after five minutes", f.statuses(), "a active, b idle")
			equal(t, "groups by then", len(f.Shedding[0].Shed), 0)
		})
	}
}

func TestOverloadThatEndsWithTheTrafficEndsOnEveryPage(t *testing.T) {
	onCluster(t, "secret", func(t *testing.T, c *cluster) {
		load := core.Rule{Name: "load", Limit: core.Adaptive().Latency(time.Millisecond)}
		page, busy := c.start("page", load), c.start("busy", load)
		for range 500 {
			pass, _ := busy.gate.Enter(t.Context(), onRoute("/search", ""))
			time.Sleep(10 * time.Millisecond)
			pass.Done(200)
		}
		during := page.getFleet("").Shedding[0]
		equal(t, "during the overload", fmt.Sprint(during.Routes, during.Cause, during.Limited), "[/search]latency1")
		time.Sleep(2 * time.Minute)
		f := page.getFleet("")
		equal(t, "replicas afterwards", f.statuses(), "busy idle, page active")
		equal(t, "replicas in overload", f.Rules[0].Shedding, 0)
		equal(t, "replicas with a limit", f.Shedding[0].Limited, 0)
	})
}
