package core_test

import (
	"testing"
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
