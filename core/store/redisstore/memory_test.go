package redisstore_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/store/redisstore"
	"github.com/sluice/sluice/internal/redistest"
)

// BenchmarkMemoryPerKey reports the growth of Redis's used_memory for each of
// 10,000 keys. Run it with -benchtime 1x.
func BenchmarkMemoryPerKey(b *testing.B) {
	const keys, callers = 10_000, 200
	for _, c := range []struct {
		name     string
		limit    core.Limit
		requests int
		ban      time.Duration
	}{
		{"token bucket", core.TokenBucket(100, 1000*time.Hour), 1, 0},
		{"warm-up", core.TokenBucket(100, 1000*time.Hour).WarmUp(1000 * time.Hour), 1, 0},
		{"fixed window", core.FixedWindow(100, time.Hour), 1, 0},
		{"fixed window with a ban", core.FixedWindow(1, time.Hour), 2, time.Hour},
		{"sliding window of 10", core.SlidingWindow(10, time.Hour), 10, 0},
		{"sliding window of 100", core.SlidingWindow(100, time.Hour), 100, 0},
		{"10 slots", core.Concurrency(10), 10, 0},
	} {
		b.Run(c.name, func(b *testing.B) {
			server := redistest.Start(b)
			for b.Loop() {
				server.Do("flushall")
				client := server.Client(b)
				rule := perUser("api", c.limit)
				rule.Ban = c.ban
				r := newReplica(b, client, redisstore.Config{Lease: time.Hour}, rule)
				r.enter("loads the script")
				before := stat(client, "used_memory:")
				together(callers, func(i int) {
					for ; i < keys; i += callers {
						r.admitted(fmt.Sprint(i), c.requests)
					}
				})
				want(b, "keys", len(slices.DeleteFunc(client.Keys(b.Context(), "*").Val(), isMarker)), keys+1)
				server.Do("client", "kill", "type", "normal") // frees their buffers
				b.ReportMetric(float64(stat(client, "used_memory:")-before)/keys, "B/key")
			}
			b.ReportMetric(0, "ns/op")
		})
	}
}
