package policy

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/core"
)

func limitOf(strategy, text string) (*Document, error) {
	return read(oneRule("strategy: "+strategy, fmt.Sprintf("limit: %q", text)))
}

func TestRates(t *testing.T) {
	sliding, second, minute := core.SlidingWindow, time.Second, time.Minute
	for _, c := range []struct {
		strategy string
		want     core.Limit
		texts    []string
	}{
		{"sliding-window", sliding(100, minute), []string{
			"100/1m", "100/m", "100/min", "100 per minute", "100 / 60s", "100 Per Minute", "100/1M", "100 requests a minute",
			"100r/m", "100 rpm", "100 req/min", " 100  per\u00a01 minute ", "100.0/m", "0100/m", "0.1k/m",
		}},
		{"sliding-window", sliding(10_000, day), []string{"10,000/day", "10 000/d", "10_000/24h", "10k per day", "10\u202f000/day"}},
		{"sliding-window", sliding(5, 90*minute), []string{"5/1h30m", "5/1.5h", "5 every 90 minutes", "5 in 1 hour 30 min"}},
		{"sliding-window", sliding(1e15, week), []string{"1,000,000,000,000,000/week"}},
		{"sliding-window", sliding(1, 2*second), []string{"0.5/s", ".5/s", "0.500/s"}},
		{"sliding-window", sliding(3, 1200*time.Millisecond), []string{"2.5/s"}},
		{"sliding-window", sliding(1, 3333334*time.Microsecond), []string{"0.3/s"}},
		{"sliding-window", sliding(0, second), []string{"0", "0/s"}},
		{"token-bucket", core.Unlimited(), []string{"unlimited", "Unlimited"}},
		{"calendar", core.Calendar(9, core.Month, time.UTC), []string{"9/month", "9 per Month", "9/1mo"}},
		{"calendar", core.Calendar(9, core.Day, time.UTC), []string{"9/day", "9/24h", "9/1d"}},
		{"cooldown", core.Cooldown(2 * second), []string{"2s", "2 seconds", "1/2s", "0.5/s"}},
		{"cooldown", sliding(0, second), []string{"0"}},
		{"concurrency", core.Concurrency(1000), []string{"1000", "1,000", "1k"}},
		{"concurrency", core.Concurrency(0), []string{"0"}},
		{"bandwidth", core.Bandwidth(1e6, second), []string{"1MB/s", "1mb/s", "1 MB per second", "1,000 kB/S", "1000000 bytes/s"}},
		{"bandwidth", core.Bandwidth(512<<10, second), []string{"512 KiB/s", "512KIB/s", "512kib/s", "0.5MiB/s"}},
		{"bandwidth", core.Bandwidth(1127, second), []string{"1.1KiB/s"}},
	} {
		for _, text := range c.texts {
			if doc, err := limitOf(c.strategy, text); err != nil {
				t.Error(err)
			} else if got := doc.Policy.Rules[0].Limit; got != c.want {
				t.Errorf("%q is %v, want %v", text, got, c.want)
			}
		}
	}
	inBraces := mustRead(t, "rules: [{limit: 1,000,000/day, name: a, plans: {free: 1,000/day}}]").Policy.Rules[0]
	if inBraces.Limit != sliding(1e6, day) || inBraces.Plans["free"] != sliding(1000, day) {
		t.Errorf("numbers with commas in braces give %v and %v", inBraces.Limit, inBraces.Plans)
	}
	if got := mustRead(t, oneRule("limit: 1GB/day", "cost: size")).Policy.Rules[0].Limit; got != sliding(1e9, day) {
		t.Errorf("a rule whose cost is in bytes has %v", got)
	}
}

func TestRatesThatAreRefused(t *testing.T) {
	for _, c := range [][3]string{
		{"bandwidth", "1,5MB/s", "ambiguous: a comma may only group thousands"},
		{"bandwidth", "1,5MB", "ambiguous: a comma may only group thousands"},
		{"bandwidth", "1Mb/s", "ambiguous: a small b usually means bits"},
		{"bandwidth", "1Mb", "ambiguous: a small b usually means bits"},
		{"bandwidth", "10 Mbps", "divide by 8"},
		{"bandwidth", "1 mbit/s", "divide by 8"},
		{"bandwidth", "1M/s", "has no unit of size"},
		{"bandwidth", "1XB/s", `unknown unit "XB"`},
		{"sliding-window", "10.000/day", "write 10000"},
		{"sliding-window", "0,500/s", "ambiguous"},
		{"sliding-window", "1 0/s", "malformed number"},
		{"sliding-window", "100", "is not a rate"},
		{"sliding-window", "100/60", "no unit of time"},
		{"sliding-window", "100/fortnight", "no unit of time"},
		{"sliding-window", "-1/s", "is negative"},
		{"sliding-window", "1e999/s", "malformed number"},
		{"sliding-window", "1/0s", "from 1ms to ten years"},
		{"sliding-window", "1/10us", "from 1ms to ten years"},
		{"sliding-window", "1/99999999999999999999d", "from 1ms to ten years"},
		{"sliding-window", "0.0000000000001/s", "less than one in ten years"},
		{"sliding-window", "99999999999999999999/s", "over 10^15"},
		{"sliding-window", "1000/month", "use strategy calendar"},
		{"sliding-window", "1MB/s", "use strategy bandwidth"},
		{"calendar", "5/15m", "not by a period of the calendar"},
		{"calendar", "5/2 months", "differ in length"},
		{"calendar", "0.5/s", "write a whole number for a longer period"},
		{"cooldown", "5/s", "more than one at a time"},
		{"cooldown", "5", "no unit of time"},
		{"concurrency", "5/s", "number of requests in flight"},
		{"concurrency", "1.5", "not a whole number"},
		{"unlimited", "5/s", "cannot go with strategy unlimited"},
	} {
		_, err := limitOf(c[0], c[1])
		expectError(t, err, fmt.Sprintf(`limits.yaml:4: rule "a": limit: %q `, c[1]))
		expectError(t, err, c[2])
	}
}

func TestAFractionMeansTheSameInEachStrategy(t *testing.T) {
	for _, strategy := range []string{"sliding-window", "token-bucket", "fixed-window", "cooldown", "leaky-bucket\n    queue: 0"} {
		synctest.Test(t, func(t *testing.T) {
			f := open(t, oneRule("limit: 0.5/s", "strategy: "+strategy), Config{})
			for tick := range 40 {
				if tick%4 == 0 {
					f.expectAllowed(1, 3)
				}
				f.expectAllowed(0, 1)
				time.Sleep(500 * time.Millisecond)
			}
		})
	}
}

func TestAFractionKeepsItsRate(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		perSecond := float64(1+random.IntN(20_000)) / 100
		doc, err := limitOf("token-bucket", fmt.Sprintf("%.2f/s", perSecond))
		check(t, err)
		got := doc.Policy.Rules[0].Limit
		ratio := float64(got.Count()) / got.Window().Seconds() / perSecond
		if got.Count() != int64(math.Ceil(perSecond)) || ratio > 1+1e-12 || ratio < 1-1e-6 {
			t.Errorf("%.2f/s is %d per %v", perSecond, got.Count(), got.Window())
		}
	}
}
