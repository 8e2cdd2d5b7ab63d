package core_test

import (
	"strconv"
	"testing"
	"testing/synctest"
	"time"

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
