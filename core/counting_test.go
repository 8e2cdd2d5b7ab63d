package core_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/store/memstore"
	"github.com/sluice/sluice/internal/stores"
)

func TestRefusalSpendsNothing(t *testing.T) {
	all := core.Rule{Name: "all", Limit: core.SlidingWindow(10, time.Minute)}
	special := core.Rule{Name: "special", Limit: core.SlidingWindow(3, time.Minute), Events: []string{"special"}}
	localAll, localSpecial := all, special
	localAll.Local, localSpecial.Local = true, true
	for i, rules := range [][]core.Rule{{all, special}, {special, all}, {localAll, special}, {all, localSpecial}} {
		t.Run(strconv.Itoa(i), func(t *testing.T) {
			onEachStore(t, func(t *testing.T, d door) {
				equal(t, "special", d.admitted(&core.Request{IP: client.IP, Event: "special"}, 5, 200), 3)
				equal(t, "others", d.admitted(client, 10, 200), 7)
			}, rules...)
		})
	}
}

func TestRetryAfterCoversEveryRule(t *testing.T) {
	onEachStore(t, func(t *testing.T, d door) {
		d.allows(client, 0)
		equal(t, "rule", d.refuses(client, core.ReasonLimit, time.Hour).Rule, "hour")
		time.Sleep(time.Hour - time.Microsecond)
		d.refuses(client, core.ReasonLimit, time.Microsecond)
		time.Sleep(time.Microsecond)
		d.allows(client, 0)
	}, core.Rule{Name: "minute", Limit: core.Cooldown(time.Minute), Local: true}, core.Rule{Name: "hour", Limit: core.TokenBucket(1, time.Hour)})
}

func TestLocalRuleIsEachReplicasOwn(t *testing.T) {
	stores.Each(t, func(t *testing.T, open stores.Opener) {
		rule := core.Rule{Name: "r", Limit: core.FixedWindow(1, time.Hour), Local: true}
		a, b := open(), open()
		newDoor(t, core.Config{Store: a}, rule).allows(client, 0)
		equal(t, "allowed on the second replica", newDoor(t, core.Config{Store: b}, rule).enter(client).Allowed, a != b)
	})
}

func TestSpentQuotaStaysSpent(t *testing.T) {
	rule := core.Rule{Name: "r", Limit: core.SlidingWindow(5, time.Hour)}
	onEachStore(t, func(t *testing.T, d door) {
		equal(t, "allowed", d.admitted(client, 6, 200), 5)
		for i := range 240 {
			time.Sleep(time.Second)
			d.enter(&core.Request{IP: netip.AddrFrom4([4]byte{198, 18, 0, byte(i)})})
		}
		d.must(d.Update(core.Policy{Rules: []core.Rule{rule}}))
		d.refuses(client, core.ReasonLimit, 56*time.Minute)
	}, rule)
}

func TestUpdate(t *testing.T) {
	perMinute := func(n int64) core.Policy {
		return core.Policy{Rules: []core.Rule{{Name: "r", Limit: core.TokenBucket(n, time.Minute), Refund: core.Succeeded}}}
	}
	onEachStore(t, func(t *testing.T, d door) {
		var left []int64
		for i := range 6 {
			if i == 5 {
				d.must(d.Update(perMinute(1)))
			}
			left = append(left, d.enter(client).Remaining)
		}
		equal(t, "remaining", fmt.Sprint(left), "[2 1 0 0 0 0]")

		if d.Update(core.Policy{Rules: perMinute(100).Rules, Deny: []string{"junk"}}) == nil || d.enter(client).Allowed {
			t.Error("a bad policy changed the gate")
		}
		d.must(d.Update(perMinute(10)))
		inFlight := d.allows(client, 6)
		if err := d.Update(core.Policy{Deny: []string{"198.51.100.1"}}); err == nil || len(d.Rules()) != 1 {
			t.Errorf("an update with nil rules: %v, and %d rules are left", err, len(d.Rules()))
		}
		d.must(d.Update(core.Policy{Rules: []core.Rule{}}))
		d.must(d.Update(core.Policy{Rules: d.Rules()}))
		d.allows(client, math.MaxInt64)
		inFlight.Done(200) // under the rule that admitted it
		d.must(d.Update(perMinute(10)))
		d.allows(client, 6)
	}, perMinute(3).Rules...)
}

func TestPlans(t *testing.T) {
	on := func(plan string) *core.Request { return &core.Request{IP: client.IP, Plan: plan} }
	onEachStore(t, func(t *testing.T, d door) {
		equal(t, "with an unknown plan", d.admitted(on("typo"), 6, 200), 5)
		d.allows(on("pro"), 994)
		d.allows(on("custom"), 93)
		d.allows(on("internal"), math.MaxInt64)
		d.refuses(on("invalid"), core.ReasonLimit, day)
		d.refuses(on("blocked"), core.ReasonNeverFits, 0)

		hourly := 0
		for range 20 {
			d.enter(on("quick"))
			hourly += d.admitted(on("slow"), 1, 200)
			time.Sleep(2 * time.Second)
		}
		equal(t, "alternating plans", hourly, 5)
	}, core.Rule{
		Name: "r", Limit: core.SlidingWindow(5, day),
		Plans: map[string]core.Limit{
			"pro": core.SlidingWindow(1000, day), "custom": core.SlidingWindow(1, day), "internal": core.Unlimited(),
			"blocked": core.TokenBucket(0, day).Burst(5), "quick": core.SlidingWindow(10, time.Second), "slow": core.SlidingWindow(5, time.Hour),
		},
		LimitFor: func(r *core.Request) core.Limit {
			return map[string]core.Limit{"custom": core.SlidingWindow(100, day), "invalid": core.SlidingWindow(-1, day)}[r.Plan]
		},
	})
}

func TestCosts(t *testing.T) {
	costing := func(n int64) *core.Request { return &core.Request{IP: client.IP, User: strconv.FormatInt(n, 10)} }
	onEachStore(t, func(t *testing.T, d door) {
		equal(t, "remaining", d.refuses(costing(11), core.ReasonNeverFits, 0).Remaining, 10)
		d.refuses(costing(math.MaxInt64), core.ReasonNeverFits, 0)
		d.allows(costing(0), 10)
		d.allows(costing(10), 0)
		equal(t, "status", d.refuses(costing(-1), core.ReasonBadRequest, 0).Status, 400)
		d.refuses(costing(2), core.ReasonLimit, 2*time.Second)
	}, core.Rule{Name: "r", Limit: core.TokenBucket(1, time.Second).Burst(10), Cost: func(r *core.Request) int64 {
		n, _ := strconv.ParseInt(r.User, 10, 64)
		return n
	}})
}

func TestCapForEachClockSecond(t *testing.T) {
	onEachStore(t, func(t *testing.T, d door) {
		time.Sleep(500 * time.Millisecond)
		admitted := map[int]int{}
		for range 6 {
			var n atomic.Int64
			var wg sync.WaitGroup
			for range 50 {
				wg.Go(func() { n.Add(int64(d.admitted(nil, 14, 200))) })
			}
			wg.Wait()
			admitted[time.Now().Second()] += int(n.Load())
			time.Sleep(300 * time.Millisecond)
		}
		equal(t, "admitted in each second", fmt.Sprint(admitted), "map[0:1000 1:1000 2:700]")
	}, core.Rule{Name: "cap", Limit: core.Calendar(1000, core.Second, time.UTC), Key: core.Global()})
}

func TestCalendarAcrossDaylightSaving(t *testing.T) {
	paris, err := time.LoadLocation("Europe/Paris")
	if err != nil {
		t.Fatal(err)
	}
	onEachStore(t, func(_ *testing.T, d door) {
		time.Sleep(time.Until(time.Date(2060, time.March, 28, 0, 0, 0, 0, paris)))
		d.allows(client, 0)
		d.refuses(client, core.ReasonLimit, 23*time.Hour)
	}, core.Rule{Name: "r", Limit: core.Calendar(1, core.Day, paris)})
}

func TestLists(t *testing.T) {
	from := func(ip, user string) *core.Request { return &core.Request{IP: netip.MustParseAddr(ip), User: user} }
	d := newDoor(t, core.Config{Allow: []string{"10.0.0.0/8", "user:monitor"}, Deny: []string{"10.6.6.6", "USER: mallory", "2001:db8::/32"}})
	rules := []core.Rule{
		{Name: "r", Limit: core.FixedWindow(1, day)},
		{Name: "cap", Limit: core.FixedWindow(5, day), IgnoreAllow: true},
	}
	d.must(d.Update(core.Policy{Rules: rules, Deny: []string{"::ffff:198.51.100.0/120"}}))
	for _, r := range []*core.Request{
		from("::ffff:10.6.6.6", ""), from("10.0.0.1", "mallory"), from("2001:db8::1%eth0", "monitor"), from("198.51.100.3", ""),
	} {
		equal(t, "status", d.refuses(r, core.ReasonDenied, 0).Status, 403)
	}
	equal(t, "by address", d.admitted(from("10.0.0.1", ""), 9, 200), 5)
	equal(t, "by user", d.admitted(from("192.0.2.1", "monitor"), 9, 200), 5)
	equal(t, "others", d.admitted(from("192.0.2.2", ""), 9, 200), 1)
}

func TestShadowOnlyReports(t *testing.T) {
	stores.Each(t, func(t *testing.T, open stores.Opener) {
		var seen []string
		d := newDoor(t, core.Config{Store: open(), Observe: func(d core.Decision) {
			seen = append(seen, fmt.Sprintf("%s %t %q %d %s", d.Rule, d.Admitted, d.Reason, d.Remaining, d.Client()))
		}},
			core.Rule{Name: "live", Limit: core.FixedWindow(2, day)},
			core.Rule{Name: "trial", Limit: core.FixedWindow(1, day), Key: core.Global(), Shadow: true, Ban: day, Timeout: time.Millisecond},
		)
		d.allows(client, 1)
		d.allows(client, 0)
		d.refuses(client, core.ReasonLimit, day)
		equal(t, "decisions", fmt.Sprint(seen), fmt.Sprint([]string{
			`live true "" 1 ip=192.0.2.9`, `trial true "" 0 everyone`,
			`live true "" 0 ip=192.0.2.9`, `trial true "banned" 0 everyone`,
			`live false "limit" 0 ip=192.0.2.9`, `trial false "banned" 0 everyone`,
		}))
	})
}

func TestShadowNeverDelaysOrRejects(t *testing.T) {
	onEachStore(t, func(t *testing.T, d door) {
		start := time.Now()
		first := d.allows(&core.Request{}, math.MaxInt64)
		equal(t, "allowed", d.admitted(&core.Request{}, 5, 200), 5)
		first.Done(200)
		equal(t, "delay", time.Since(start), 0)
	},
		core.Rule{Name: "no key", Limit: core.FixedWindow(1, day), Shadow: true},
		core.Rule{Name: "negative", Limit: core.FixedWindow(1, day), Key: core.Global(), Cost: costOf(-1), Shadow: true},
		core.Rule{Name: "leaky", Limit: core.LeakyBucket(1, day), Key: core.Global(), Shadow: true},
		core.Rule{Name: "slots", Limit: core.Concurrency(1).Queue(1), Key: core.Global(), Shadow: true},
	)
}

func TestDo(t *testing.T) {
	d := newDoor(t, core.Config{}, core.Rule{Name: "mail", Limit: core.FixedWindow(1, time.Hour), Key: core.ByUser()})
	failure, user := errors.New("no such mailbox"), &core.Request{User: "u42"}
	send := func(context.Context) error { return failure }

	ended, cancel := context.WithCancel(t.Context())
	cancel()
	equal(t, "with an ended context", d.Do(ended, user, send), context.Canceled)
	equal(t, "first", d.Do(t.Context(), user, send), failure)
	if refused, ok := errors.AsType[*core.RefusedError](d.Do(t.Context(), user, send)); !ok || refused.Rule != "mail" {
		t.Errorf("second: %v", refused)
	}
	d.refuses(&core.Request{}, core.ReasonNoClient, 0).Done(200)
}

func TestCallbacksMayUseTheLimiter(t *testing.T) {
	var d door
	inner, calls := &core.Request{IP: client.IP, User: "inner"}, 0
	again := func() bool {
		calls++
		d.must(d.Update(core.Policy{Rules: d.Rules()}))
		return d.enter(inner).Allowed && d.peek("r", inner).Used > 0
	}
	d = newDoor(t, core.Config{Observe: func(decision core.Decision) { _ = decision.Request.User == "" && again() }}, core.Rule{
		Name: "r", Limit: core.FixedWindow(100, day),
		When:   func(r *core.Request) bool { return r.User != "" || again() },
		Refund: func(int) bool { return again() },
	})
	d.allows(client, 98).Done(200)
	equal(t, "calls", calls, 3)
}

func TestPlainRequestAllocatesNothing(t *testing.T) {
	d := newDoor(t, core.Config{Observe: func(core.Decision) {}}, core.Rule{Name: "r", Limit: core.TokenBucket(1e9, time.Second)})
	fewest := math.Inf(1)
	for range 50 { // the race detector empties pools at random
		fewest = min(fewest, testing.AllocsPerRun(1, func() { _, _ = d.Enter(t.Context(), client) }))
	}
	equal(t, "allocations", fewest, 0)
}

func TestClockThatStartsAtTheEpoch(t *testing.T) {
	counters := memstore.New(memstore.Config{Now: func() time.Time { return time.Unix(0, 0) }})
	d := newDoor(t, core.Config{Store: counters}, core.Rule{Name: "r", Limit: core.TokenBucket(1, time.Second)})
	d.allows(client, 0)
	d.refuses(client, core.ReasonLimit, time.Second)
}
