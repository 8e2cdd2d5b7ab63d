package core_test

import (
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/sluice/sluice/core"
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
