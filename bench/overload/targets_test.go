package overload

import (
	"flag"
	"fmt"
	"strings"
	"testing"
	"time"
)

var (
	full = flag.Bool("full", false, "run every scenario, beside the peers, and print a Markdown table")
	seed = flag.Uint64("seed", 1, "the `seed` of the arrivals and the workers")
)

// A target is what Sluice must reach, and how to show a result beside it.
type target struct {
	text string
	met  func(result) bool
	show func(result) string
}

func goodput(least float64) target {
	return target{
		fmt.Sprintf("%.0f%%", least),
		func(r result) bool { return r.goodput >= least },
		func(r result) string { return fmt.Sprintf("%.1f%%", r.goodput) },
	}
}

func goodputAndLatency(least, most float64) target {
	return target{
		fmt.Sprintf("%.0f%%, %.1fx", least, most),
		func(r result) bool { return r.goodput >= least && r.latency <= most },
		func(r result) string {
			return strings.TrimSuffix(fmt.Sprintf("%.1f%%, %.2fx", r.goodput, r.latency), ", NaNx")
		},
	}
}

var (
	fewRefused = target{
		"under 0.1% refused",
		func(r result) bool { return r.refused < 0.1 },
		func(r result) string { return fmt.Sprintf("%.2f%%", r.refused) },
	}
	favouredServed = target{
		"99% of them served",
		func(r result) bool { return r.favoured >= 99 },
		func(r result) string { return fmt.Sprintf("%.1f%%", r.favoured) },
	}
)

const (
	minute = time.Minute
	ms     = time.Millisecond

	// The usual backend.
	workers = 56
	mean    = 65 * ms
)

// surge is half a minute at half load, and then the load for so long. Its last minute counts.
func surge(load float64, length time.Duration, workers int, mean time.Duration) scenario {
	return scenario{stages: []stage{{minute / 2, 0.5, workers, mean}, {length, load, workers, mean}}, measured: minute}
}

// change is half a minute of the usual backend at the load, and then a minute of another
// backend under the same traffic.
func change(load float64, newWorkers int, newMean time.Duration) scenario {
	before, after := stage{minute / 2, load, workers, mean}, stage{minute, 0, newWorkers, newMean}
	after.load = load * before.capacity() / after.capacity()
	return scenario{stages: []stage{before, after}, measured: minute}
}

// cold counts from the first request.
func cold(load float64, length time.Duration, workers int, mean time.Duration) scenario {
	return scenario{stages: []stage{{length, load, workers, mean}}, measured: length}
}

func with(s scenario, change func(*scenario)) scenario {
	change(&s)
	return s
}

var cases = []struct {
	name  string
	quick bool // it runs without -full too
	scenario
	target
}{
	{"2x, tenth minute, 20 workers of 75 ms", false, surge(2, 10*minute, 20, 75*ms), goodputAndLatency(95, 1.6)},
	{"10x, tenth minute, 20 workers of 75 ms", false, surge(10, 10*minute, 20, 75*ms), goodputAndLatency(95, 1.6)},
	{"2x, tenth minute, 120 workers of 600 ms", false, surge(2, 10*minute, 120, 600*ms), goodputAndLatency(95, 1.6)},
	{"10x, tenth minute, 120 workers of 600 ms", false, surge(10, 10*minute, 120, 600*ms), goodputAndLatency(95, 1.6)},
	{"2x, tenth minute, 2,000 workers of 4 s", false, surge(2, 10*minute, 2000, 4000*ms), goodputAndLatency(95, 1.6)},
	{"10x, tenth minute, 2,000 workers of 4 s", false, surge(10, 10*minute, 2000, 4000*ms), goodputAndLatency(95, 1.6)},
	{"Cold start at 3x, first 10 s", true, cold(3, 10*time.Second, workers, mean), goodput(95)},
	{"80% load, and three workers in four stop", false, change(0.8, workers/4, mean), goodput(95)},
	{"2x, second minute, 4 workers of 45 ms", true, surge(2, 2*minute, 4, 45*ms), goodput(85)},
	{"2x, second minute, routes of 5 ms and 500 ms", false, with(surge(2, 2*minute, workers, 54500*time.Microsecond), func(s *scenario) { s.mixed = true }), goodput(85)},
	{"80% load, and workers become 4 times slower", false, change(0.8, workers, 4*mean), goodput(85)},
	{"90% load from cold, first 20 s", true, cold(0.9, 20*time.Second, workers, mean), fewRefused},
	{"90% load from cold, 2,000 workers of 800 ms", false, cold(0.9, minute, 2000, 800*ms), fewRefused},
	{"90% load, and latency rises 4x with capacity kept", false, change(0.9, 4*workers, 4*mean), fewRefused},
	{"90% load from cold, 1% of it 30 s streams", false, with(cold(0.9, 2*minute, workers, mean), func(s *scenario) { s.streams = 0.01 }), fewRefused},
	{"3x, the critical 20%", true, with(surge(3, minute, 28, 140*ms), func(s *scenario) { s.critical = 0.2 }), favouredServed},
	{"3x, ten small tenants beside one with 90%", true, with(surge(3, minute, 28, 140*ms), func(s *scenario) { s.tenants = true }), favouredServed},
	{"2x, tenth minute, 8 replicas on 144 workers of 130 ms", false, with(surge(2, 10*minute, 144, 130*ms), func(s *scenario) { s.replicas = 8 }), goodputAndLatency(90, 3)},
	{"Cold start at 3x, third minute, the same replicas", false, with(cold(3, 3*minute, 144, 130*ms), func(s *scenario) { s.replicas, s.measured = 8, minute }), goodputAndLatency(90, 3)},
}

func TestTargets(t *testing.T) {
	var table strings.Builder
	for _, c := range cases {
		if !c.quick && !*full {
			continue
		}
		t.Run(c.name, func(t *testing.T) {
			row := []string{c.name, c.text}
			for _, who := range field() {
				t.Run(who.name, func(t *testing.T) {
					r := c.simulate(t, who, *seed)
					row = append(row, c.show(r))
					if who.name == sluice.name && !c.met(r) {
						t.Errorf("got %s, want %s", c.show(r), c.text)
					}
				})
			}
			fmt.Fprintf(&table, "| %s |\n", strings.Join(row, " | "))
		})
	}
	if *full {
		fmt.Printf("| Scenario | Target | Sluice | failsafe-go | Gradient2 | Vegas |\n|---|---|---|---|---|---|\n%s", &table)
	}
}

func field() []contestant {
	if !*full {
		return []contestant{sluice}
	}
	return append([]contestant{sluice}, peers...)
}
