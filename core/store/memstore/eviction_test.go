package memstore_test

import (
	"testing"
	"time"

	"github.com/sluice/sluice/core/strategy"
	"github.com/sluice/sluice/internal/bulk"
)

// Each key of a cooldown has used its whole limit, as a blocked client's has.
func TestFloodSparesOtherRules(t *testing.T) {
	for _, scale := range bulk.Size([]int{1, 10}, []int{1}) {
		r, others := newRig(t, int64(scale)<<18), 100*scale
		hourly, cooldown := counter(strategy.SlidingWindow, 3, time.Hour), counter(strategy.Cooldown, 1, time.Hour)
		daily := counter(strategy.FixedWindow, 1000, 24*time.Hour)
		for key := range others {
			r.do(hourly, key, strategy.Op{Cost: 3})
			r.do(daily, key, one)
		}
		for key := range 40_000 * scale {
			r.do(cooldown, key, one)
			if key%400 == 0 { // a newcomer does not take the place of its own rule's keys either
				r.do(hourly, others+key/400, strategy.Op{Cost: 3})
			}
		}
		for key := range 2 * others {
			if d := r.do(hourly, key, one); d.Verdict != strategy.Refused {
				t.Fatalf("scale %d: blocked key %d is freed", scale, key)
			}
			if d := r.do(daily, key/2, strategy.Op{Verb: strategy.Check}); d.Used != 1 {
				t.Fatalf("scale %d: the count of key %d is lost", scale, key/2)
			}
		}
		if stats := r.Stats(); stats.Evictions < uint64(30_000*scale) {
			t.Errorf("the flood shows little: %+v", stats)
		}
	}
}

func TestEvictionStartsNearTheCap(t *testing.T) {
	for _, maxBytes := range bulk.Size([]int64{4 << 20, 40 << 20}, []int64{4 << 20}) {
		r, c := newRig(t, maxBytes), counter(strategy.TokenBucket, 10, time.Hour)
		for key := 0; key%1000 != 0 || r.Stats().Evictions == 0; key++ {
			r.do(c, key, one)
		}
		if stats := r.Stats(); stats.Bytes < maxBytes*9/10 || stats.Bytes > maxBytes || stats.Keys < maxBytes/60 {
			t.Errorf("under a cap of %d: %+v", maxBytes, stats)
		}
	}
}

func TestFullTableMakesRoomForLogsAndBans(t *testing.T) {
	const maxBytes = 1 << 20
	r, buckets, logs := newRig(t, maxBytes), counter(strategy.TokenBucket, 10, time.Hour), counter(strategy.SlidingWindow, 6, time.Hour)
	for key := range 50_000 {
		r.do(buckets, key, one)
	}
	for key := range 200 {
		for range 6 {
			r.now = r.now.Add(time.Millisecond)
			r.do(logs, key, one)
		}
		r.do(logs, -1-key, strategy.Op{Verb: strategy.Ban, Span: time.Hour.Microseconds()})
		for flood := range 100 {
			r.do(buckets, 50_000+100*key+flood, one)
		}
		if stats := r.Stats(); stats.Bytes > maxBytes {
			t.Fatalf("over the cap: %+v", stats)
		}
	}
	for key := range 200 {
		if full, banned := r.do(logs, key, one), r.do(logs, -1-key, one); full.Verdict != strategy.Refused || banned.Verdict != strategy.Banned {
			t.Fatalf("key %d: %+v, and %+v", key, full, banned)
		}
	}
}
