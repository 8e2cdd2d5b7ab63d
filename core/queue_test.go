package core_test

import (
	"net/netip"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
	"unicode"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/internal/stores"
)

func TestNewcomersDoNotOvertakeAFullQueue(t *testing.T) {
	rule := core.Rule{Name: "r", Limit: core.Concurrency(1).Queue(1)}
	daily := core.Rule{Name: "daily", Limit: core.FixedWindow(100, day)}
	stores.Each(t, func(t *testing.T, open stores.Opener) {
		// The slot is another replica's, so it lies free until the waiter next asks.
		other, d := newDoor(t, core.Config{Store: open()}, rule), newDoor(t, core.Config{Store: open()}, rule, daily)
		held, l := other.allows(client, 0), d.line()
		l.join(client, time.Second)
		held.Done(200)
		equal(t, "newcomers admitted", d.admitted(client, 1000, 200), 0)
		l.expect("20ms")
		equal(t, "charges", d.peek("daily", client).Used, 1)
	})
}

func TestOneKeyOrRuleLeavesPlacesForOtherWaiters(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDoor(t, core.Config{MaxWaiters: 90},
			core.Rule{Name: "slow", Limit: core.LeakyBucket(10_000, time.Hour), Key: core.ByUser(), Events: []string{"slow"}},
			core.Rule{Name: "slots", Limit: core.Concurrency(1).Queue(5), Key: core.Global(), Events: []string{"slots"}},
		)
		l := d.line()
		waitingAfter := func(n int, event, user string) int64 {
			for range n {
				l.join(&core.Request{Event: event, User: user}, time.Second)
			}
			rules := d.Limiter().Stats().Rules
			return rules[0].Waiting + rules[1].Waiting
		}
		equal(t, "with one key's flood", waitingAfter(200, "slow", "flood"), 72)
		equal(t, "with another key", waitingAfter(2, "slow", "other"), 73)
		for user := range 50 {
			waitingAfter(2, "slow", strconv.Itoa(user))
		}
		equal(t, "with a flood of keys", waitingAfter(0, "", ""), 80)
		equal(t, "with another rule", waitingAfter(6, "slots", ""), 85)
		l.wg.Wait()
		equal(t, "once they have gone", waitingAfter(200, "slow", "flood"), 72)
		l.wg.Wait()
	})
}

func TestLargerPlanDoesNotWaitBehindASmallerOne(t *testing.T) {
	onEachStore(t, func(_ *testing.T, d door) {
		l := d.line()
		l.joinMany(4, 10*time.Second)
		for range 3 {
			l.join(&core.Request{Plan: "paid"}, time.Second)
		}
		l.expect("0s 0s 10s 10s 0s 0s 1s")
	}, core.Rule{
		Name: "r", Key: core.Global(), Limit: core.Concurrency(2).Queue(9), Plans: map[string]core.Limit{"paid": core.Concurrency(4).Queue(9)},
	})
}

func TestWaitersFollowAnUpdate(t *testing.T) {
	for want, rule := range map[string]core.Rule{
		"0s 0s 10s 10s 1m0s 1m0s":   {Limit: core.Concurrency(4).Queue(9)},
		"0s 0s 1m0s 2m0s 3m0s 4m0s": {Limit: core.Concurrency(1)},
		"0s 0s 1m0s 1m10s 2m0s 10s": {Limit: core.Concurrency(2).Queue(9), Plans: map[string]core.Limit{"paid": core.Concurrency(3)}},
		"0s 0s 10s 10s 10s 10s":     {Limit: core.Unlimited()},
		"0s 0s 1m0s 1m0s 2m0s 2m0s": {Limit: core.TokenBucket(100, time.Second)},
		"0s 0s never_fits@10s never_fits@10s never_fits@10s never_fits@10s": {Limit: core.Concurrency(0)},
	} {
		t.Run(want, func(t *testing.T) {
			onEachStore(t, func(_ *testing.T, d door) {
				l, rule := d.line(), rule
				l.joinMany(5, time.Minute)
				l.join(&core.Request{IP: client.IP, Plan: "paid"}, time.Minute)
				time.Sleep(10 * time.Second)
				rule.Name = "r"
				d.must(d.Update(core.Policy{Rules: []core.Rule{rule}}))
				l.expect(want)
			}, core.Rule{Name: "r", Limit: core.Concurrency(2).Queue(9)})
		})
	}
}

func TestWaitersFollowLimitFor(t *testing.T) {
	stores.Each(t, func(t *testing.T, open stores.Opener) {
		var more atomic.Int64
		l := newDoor(t, core.Config{Store: open()}, core.Rule{Name: "r", Limit: core.Unlimited(), LimitFor: func(*core.Request) core.Limit {
			return core.Concurrency(1 + more.Load()).Queue(9)
		}}).line()
		l.joinMany(4, time.Minute)
		time.Sleep(time.Second)
		more.Store(2)
		l.expect("0s 1.1s 1.1s 1m0s")
	})
}

func TestWaitersFollowAnOverride(t *testing.T) {
	for raised, limit := range map[core.Limit]core.Limit{
		core.Concurrency(2): core.Concurrency(1).Queue(9), core.Adaptive().Max(2): core.Adaptive().Max(1),
	} {
		synctest.Test(t, func(t *testing.T) {
			d := newDoor(t, core.Config{}, core.Rule{Name: "r", Limit: limit})
			l := d.line()
			l.joinMany(3, time.Second)
			time.Sleep(100 * time.Millisecond)
			d.must(d.Limiter().SetLimit(t.Context(), "r", nil, raised, 200*time.Millisecond))
			l.expect("0s 140ms 1.14s")
		})
	}
}

func bySize(r *core.Request) int { return int(r.Size) }

func TestPriority(t *testing.T) {
	for want, limit := range map[string]core.Limit{
		"0s 3s dropped@0s 2s 1s busy@0s": core.Concurrency(1).Queue(3),
		"0s dropped@0s 3s 2s 1s busy@0s": core.Concurrency(1).Queue(3).DropOldest(),
	} {
		t.Run(want, func(t *testing.T) {
			onEachStore(t, func(t *testing.T, d door) {
				l := d.line()
				for _, priority := range []int64{0, 0, 0, 1, 2, -1} {
					l.join(&core.Request{IP: client.IP, Size: priority}, time.Second)
				}
				l.expect(want)
				equal(t, "charges", d.peek("daily", client).Used, 4)
			}, core.Rule{Name: "r", Limit: limit, Priority: bySize}, core.Rule{Name: "daily", Limit: core.FixedWindow(100, day)})
		})
	}
}

func TestPriorityHoldsAtMaxWaiters(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newDoor(t, core.Config{MaxWaiters: 2}, core.Rule{Name: "r", Key: core.Global(), Limit: core.Concurrency(1).Queue(9), Priority: bySize}).line()
		for _, priority := range []int64{0, 0, 0, 0, 1} {
			l.join(&core.Request{Size: priority}, time.Second)
		}
		l.expect("0s 2s dropped@0s busy@0s 1s")
	})
}

func TestFairBy(t *testing.T) {
	// Each letter is a request of that user, which takes a second. A capital takes a minute.
	for users, c := range map[string]struct {
		limit core.Limit
		want  string
	}{
		"aaaabbc": {core.Concurrency(1).Queue(9), "0s 1s 4s 6s 2s 5s 3s"},
		"Aaaabb":  {core.Concurrency(2).Queue(9), "0s 0s 3s 4s 1s 2s"},
		"aaaaab":  {core.Concurrency(1).Queue(3), "0s 1s 3s dropped@0s busy@0s 2s"},
	} {
		t.Run(users, func(t *testing.T) {
			onEachStore(t, func(_ *testing.T, d door) {
				l := d.line()
				for _, user := range users {
					work := time.Second
					if unicode.IsUpper(user) {
						work = time.Minute
					}
					l.join(&core.Request{User: string(user)}, work)
				}
				l.expect(c.want)
			}, core.Rule{Name: "r", Key: core.Global(), Limit: c.limit, FairBy: core.IgnoreCase(core.ByUser())})
		})
	}
}

func TestFairByIPAndByTheConfigsUser(t *testing.T) {
	for _, key := range []core.Key{core.ByIP(), core.ByUser()} {
		synctest.Test(t, func(t *testing.T) {
			config := core.Config{User: func(r *core.Request) string { return r.Connection }}
			l := newDoor(t, config, core.Rule{Name: "r", Key: core.Global(), Limit: core.Concurrency(1).Queue(9), FairBy: key}).line()
			l.joinMany(3, time.Second)
			l.join(map[string]*core.Request{"ip": {IP: netip.IPv6Loopback()}, "user": {IP: client.IP, Connection: "b"}}[key.String()], time.Second)
			l.expect("0s 1s 3s 2s")
		})
	}
}
