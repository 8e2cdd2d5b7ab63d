package overload

import (
	"flag"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"
)

var (
	seedRange = flag.String("seeds", "", "judge the services of the seeds `first-last`, and not the few quick ones")
	basic     = flag.Bool("basic", false, "draw no clients that retry or loop, and no quiet spells")
	judged    = flag.String("limiter", sluice.name, "judge the limiter with this `name`: Sluice, None, failsafe-go, Gradient2 or Vegas")
)

// leastLawful is the share of services in which a limiter must break no law.
const leastLawful = 0.95

// quickSeeds draw services that have few requests, and most features among them.
var quickSeeds = []uint64{3, 9, 13, 19, 25, 49, 61, 87}

// TestLaws judges a limiter on services that are drawn at random.
func TestLaws(t *testing.T) {
	i := slices.IndexFunc(contestants, func(c contestant) bool { return c.name == *judged })
	if i < 0 {
		t.Fatalf("-limiter %q: no limiter has that name", *judged)
	}
	who := contestants[i]
	seeds := chosenSeeds(t)
	verdicts := make([]verdict, len(seeds))
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i, seed := range seeds {
		group.Go(func() error {
			s := drawService(seed)
			if !*basic {
				s.extend()
			}
			traffic := newTraffic(s)
			verdicts[i] = traffic.judge(traffic.runBehind(t, who))
			if breaches := verdicts[i].breaches; len(breaches) > 0 {
				t.Logf("%s: %v", strings.Join(breaches, " "), s)
			}
			return nil
		})
	}
	_ = group.Wait() // No function returns an error.
	t.Log(tally(verdicts))
	t.Log("Kinds that fail:", failingKinds(verdicts))
	if share := float64(lawful(verdicts)) / float64(len(verdicts)); share < leastLawful {
		t.Errorf("%.1f%% of the services broke no law, want %.0f%%", 100*share, 100*leastLawful)
	}
}

func chosenSeeds(t *testing.T) []uint64 {
	if *seedRange == "" {
		return quickSeeds
	}
	var first, last uint64
	if _, err := fmt.Sscanf(*seedRange, "%d-%d", &first, &last); err != nil || last < first {
		t.Fatalf("-seeds %q: want first-last, such as 0-299", *seedRange)
	}
	var seeds []uint64
	for i := range last - first + 1 {
		seeds = append(seeds, first+i)
	}
	return seeds
}

// TestLawsCatchBadLimits shows that each law can fail, and that a good limit passes.
func TestLawsCatchBadLimits(t *testing.T) {
	s := pool(10, 0.1, steady(0.5, 30), steady(3, 60))
	s.phases[1].settle = 20
	s.cached = 0.3
	traffic := newTraffic(s)
	for _, c := range []struct {
		name       string
		newLimiter func(*world, int) limiter
		want       []law
	}{
		{"a good limit", fixedLimit(20, 0.05), nil},
		{"no limit", fixedLimit(noLimit, 0), []law{useful}},
		{"a low limit", fixedLimit(3, 0.05), []law{harmless, useful}},
		{"refusing all", func(w *world, _ int) limiter { return refuser{w} }, []law{harmless, useful, cacheLaw}},
	} {
		v := traffic.judge(traffic.run(0, 1, c.newLimiter))
		got := slices.DeleteFunc(slices.Clone(laws), func(l law) bool { return !v.broken[l] })
		if !slices.Equal(got, c.want) {
			t.Errorf("%s broke %v, want %v", c.name, got, c.want)
		}
	}
	s.loopers = 40 // These clients keep the pool busy, and in time, with no limiter.
	traffic = newTraffic(s)
	if v := traffic.judge(traffic.run(0, 1, fixedLimit(3, 0.05))); !v.broken[noWorse] {
		t.Errorf("a low limit before clients that loop broke %v, want %s too", v.breaches, noWorse)
	}
}

// A refuser refuses every request.
type refuser struct{ world *world }

func (f refuser) enter(r *request) { f.world.refuse(r) }
func (refuser) leave(*request)     {}
func (refuser) done(*request)      {}
