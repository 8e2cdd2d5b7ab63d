package core_test

import (
	"fmt"
	"log/slog"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/internal/logtest"
)

func TestManyLimitsFromLimitForAllocateNothing(t *testing.T) {
	for _, tenants := range []int64{10, 2000, 20_000} {
		var next int64
		d := newDoor(t, core.Config{}, core.Rule{Name: "r", Limit: core.Unlimited(), LimitFor: func(*core.Request) core.Limit {
			next++
			return core.TokenBucket(1e9+next%tenants, time.Second)
		}})
		d.admitted(client, int(tenants), 200)
		next = tenants * 3 / 4
		fewest := math.Inf(1)
		for range 50 { // the race detector empties pools at random
			fewest = min(fewest, testing.AllocsPerRun(1, func() { _, _ = d.Enter(t.Context(), client) }))
		}
		equal(t, fmt.Sprint("allocations among ", tenants), fewest, 0)
	}
}

func TestLimitForThatKeepsChangingItsWindowIsReportedOnce(t *testing.T) {
	for want, limit := range []func(n int64) core.Limit{
		func(n int64) core.Limit { return core.FixedWindow(n, time.Duration(1+n%5)*time.Hour) },
		func(n int64) core.Limit { return core.FixedWindow(1, day-time.Duration(n)*time.Second) },
	} {
		var log logtest.Buffer
		var n int64
		d := newDoor(t, core.Config{Logger: slog.New(slog.NewTextHandler(&log, nil))},
			core.Rule{Name: "r", Limit: core.Unlimited(), LimitFor: func(*core.Request) core.Limit { n++; return limit(n) }})
		d.admitted(client, 500, 200)
		equal(t, "warnings", strings.Count(log.String(), "LimitFor keeps returning new windows"), want)
		equal(t, "mends", strings.Count(log.String(), "StartDay")+strings.Count(log.String(), "SetLimit"), 2*want)
	}
}
