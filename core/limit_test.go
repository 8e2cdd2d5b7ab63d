package core_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/core"
)

func TestLimitSurvivesItsText(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	count := func() int64 { return []int64{0, 1, 1000, 1e15, r.Int64N(1e15)}[r.IntN(5)] }
	span := func() time.Duration {
		unit := []time.Duration{1, time.Microsecond, time.Millisecond, time.Second, time.Minute, time.Hour}[r.IntN(6)]
		return max(time.Duration(r.Int64N([]int64{2000, 87841}[r.IntN(2)]))*unit, time.Millisecond+time.Duration(r.IntN(2))*unit)
	}
	for range 300 {
		for _, limit := range []core.Limit{
			core.SlidingWindow(count(), span()), core.FixedWindow(count(), span()), core.Cooldown(span()), core.Unlimited(),
			core.TokenBucket(count(), span()), core.TokenBucket(count(), span()).Burst(max(count(), 1)).WarmUp(span()),
			core.LeakyBucket(count(), span()), core.LeakyBucket(count(), span()).Queue(count()),
			core.Calendar(count(), core.Second+core.Period(r.IntN(6)), time.UTC), core.Calendar(count(), core.Month, time.UTC).StartDay(1 + r.IntN(31)),
			core.Concurrency(count()), core.Concurrency(count()).Queue(max(count(), 1)).DropOldest(),
			core.Bandwidth(count(), span()), core.Bandwidth(count(), span()).Upload(), {},
			core.Adaptive(), core.Adaptive().Max(max(count(), 1)), core.Adaptive().Latency(span()).Max(max(count(), 1)),
		} {
			text, err := json.Marshal(limit)
			got := core.Cooldown(day)
			if err == nil {
				err = json.Unmarshal(text, &got)
			}
			if err != nil || got != limit {
				t.Fatalf("%v became %s, and then %v: %v", limit, text, got, err)
			}
		}
	}
}

func TestParseLimit(t *testing.T) {
	for text, want := range map[string]string{
		"100/1m":                          "100 per 1m (sliding-window)",
		"\uFEFF 10,000 per day\r\n":       "10000 per 24h (sliding-window)",
		"UNLIMITED":                       "unlimited",
		"Adaptive (Latency 2s,max 1,000)": "adaptive (max 1000, latency 2s)",
		"5 in 10s":                        "5 per 10s (sliding-window)",
		"10/s (Token Bucket,Burst 1,000 , warm_up 1m)": "10 per 1s (token-bucket, burst 1000, warm-up 1m)",
		"9/month in Europe/Paris (calendar)":           "9 per month in Europe/Paris (calendar)",
		"9/month (calendar, Start_Day 17)":             "9 per month in UTC (calendar, start day 17)",
		"9/day (calendar)":                             "9 per day in UTC (calendar)",
		"5s (cooldown)":                                "1 per 5s (cooldown)",
		"3 (concurrency, queue 2, drop_oldest)":        "3 in flight (concurrency, queue 2, drop oldest)",
		"1MiB/s (bandwidth, upload)":                   "1048576 bytes per 1s (bandwidth, upload)",
	} {
		got, err := core.ParseLimit(text)
		again, _ := core.ParseLimit(text)
		if err != nil || got.String() != want || got != again {
			t.Errorf("%q: got %v, %v; want %s", text, got, err, want)
		}
	}
}

func TestParseLimitMistakes(t *testing.T) {
	for text, want := range map[string]string{
		"":                                       "write an amount",
		"1/s (token-bucket":                      "write an amount",
		"100":                                    "is not a rate",
		"10.000/day":                             "is ambiguous",
		"1MB/s":                                  "use strategy bandwidth",
		"9/month":                                "use strategy calendar",
		"1/s (gcra)":                             `"gcra" is not a strategy`,
		"1/s (token-bucket, brust 2)":            `"brust 2" is not a modifier`,
		"1/s (token-bucket, burst 0)":            `burst: "0" would hold nothing`,
		"1/s (token-bucket, burst 2, burst 3)":   "burst is given twice",
		"1/s (fixed-window, burst 2)":            "Burst needs strategy token-bucket",
		"1/day in Europe/Paris":                  "Zone needs strategy calendar",
		"1/month (calendar, start day 32)":       "is not a day of the month",
		"1/day (calendar, start day 2)":          "StartDay needs a limit by the month",
		"1/day in Mars/Olympus (calendar)":       "is not a time zone",
		"2 in flight (concurrency, drop oldest)": "DropOldest needs a queue",
		strings.Repeat("1", 1<<20):               "shorten it",
	} {
		limit := core.Unlimited()
		_, err := core.ParseLimit(text)
		if err == nil || !strings.Contains(err.Error(), want) || len(err.Error()) > 400 {
			t.Errorf("%.40q: got %v, want %q", text, err, want)
		}
		if text != "" && (limit.UnmarshalText([]byte(text)) == nil || limit != core.Unlimited()) {
			t.Errorf("%.40q has changed the limit to %v", text, limit)
		}
	}
}

func TestLimitWithNoTextIsAnError(t *testing.T) {
	for want, limit := range map[string]core.Limit{
		"the count is -1":        core.SlidingWindow(-1, day),
		`the zone "east" cannot`: core.Calendar(1, core.Day, time.FixedZone("east", 3600)),
		`the zone "CET" cannot`:  core.Calendar(1, core.Day, time.FixedZone("CET", 3600)), // the real one has daylight saving
	} {
		if _, err := limit.MarshalText(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestLimitsTerms(t *testing.T) {
	for want, l := range map[string]core.Limit{
		"token-bucket 10 1s  - 20 1m0s 0 false false":      core.TokenBucket(10, time.Second).Burst(20).WarmUp(time.Minute),
		"leaky-bucket 10 1s  - 0 0s 10 false false":        core.LeakyBucket(10, time.Second),
		"calendar 5 744h0m0s month UTC 0 0s 0 false false": core.Calendar(5, core.Month, time.UTC),
		"concurrency 2 0s  - 0 0s 3 true false":            core.Concurrency(2).Queue(3).DropOldest(),
		"bandwidth 100 1s  - 0 0s 0 false true":            core.Bandwidth(100, time.Second).Upload(),
		"unlimited 0 0s  - 0 0s 0 false false":             core.Unlimited(),
		" 0 0s  - 0 0s 0 false false":                      {},
	} {
		zone := "-"
		if l.Zone() != nil {
			zone = l.Zone().String()
		}
		got := fmt.Sprintln(l.Strategy(), l.Count(), l.Window(), l.Period(), zone, l.BurstSize(), l.WarmUpTime(), l.QueueSize(), l.DropsOldest(), l.IsUpload())
		equal(t, l.String(), got, want+"\n")
	}
}

func FuzzParseLimit(f *testing.F) {
	f.Add("2.5/s (token-bucket, burst 1,000, warm-up 1.001s)")
	f.Add("9 per month in Europe/Paris (calendar)")
	f.Add("3 in flight (concurrency, queue 2, drop oldest)")
	f.Fuzz(func(t *testing.T, text string) {
		limit, err := core.ParseLimit(text)
		if err != nil {
			return
		}
		if again, err := core.ParseLimit(limit.String()); err != nil || again.String() != limit.String() {
			t.Errorf("%q is %v, and that is %v: %v", text, limit, again, err)
		}
	})
}
