package core_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/core"
)

func TestDebtStopsPrefetchedQuota(t *testing.T) {
	onEachStore(t, func(t *testing.T, d door) {
		ctx, cancel := d.enter(client).Context(t.Context())
		defer cancel()
		for range 100 {
			d.admitted(client, 1, 200)
			time.Sleep(5 * time.Millisecond)
			synctest.Wait()
		}
		d.must(core.Settle(ctx, "api", 10_000))
		equal(t, "allowed in debt", d.admitted(client, 5, 200), 0)
	}, core.Rule{Name: "api", Limit: core.SlidingWindow(10_000, time.Minute), Settle: true, Advance: time.Second})
}
