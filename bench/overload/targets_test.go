package overload

import (
	"flag"
	"fmt"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/bulk"
)

var (
	full      = flag.Bool("full", false, "run the long tests too, and print the manual's table in Markdown")
	withPeers = flag.Bool("peers", true, "with -full: run the peers beside Sluice")
)

// A target is what Sluice must reach, and how to show a result beside it.
type target struct {
	text string
	met  func(result) bool
	show func(result) string
}

// check logs the result, and fails the test if the result misses the target.
func (g target) check(t *testing.T, r result) {
	t.Helper()
	if g.met(r) {
		t.Log(g.show(r))
	} else {
		t.Errorf("got %s, want %s; in full, %+.5v", g.show(r), g.text, r)
	}
}

func goodputOf(least float64) target {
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
	fleetTarget = goodputAndLatency(90, 3)
	fewRefused  = target{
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

// The usual pool has this many workers, with this mean time.
const (
	usualWorkers = 56
	usualMean    = 65 * ms
)

// change is half a minute of the usual pool at the load, and then a minute of the same
// traffic with the workers and their time multiplied.
func change(load, workers, slow float64) *service {
	return pool(usualWorkers, usualMean, steady(load, minute/2), phase{load: load, length: minute, workers: workers, slow: slow})
}

// A row is one line of the manual's table.
type row struct {
	name     string
	quick    bool // It runs without -full too.
	service  *service
	measured float64 // The last so many seconds count.
	target
}

func tableRows() []row {
	mixed := surge(2, 2*minute, usualWorkers, 54.5*ms)
	mixed.work = humps(0.1, 100, 0.6)
	mixed.deadline = 3
	streams := pool(usualWorkers, usualMean, steady(0.9, 2*minute))
	streams.hanging = 0.01
	streams.hangTime = 30
	critical := surge(3, minute, 28, 140*ms)
	critical.critical = 0.2
	tenants := surge(3, minute, 28, 140*ms)
	tenants.tenants = true
	fleet := surge(2, 10*minute, 144, 130*ms)
	fleet.replicas = 8
	coldFleet := pool(144, 130*ms, steady(3, 3*minute))
	coldFleet.replicas = 8
	return []row{
		{"2x, tenth minute, 20 workers of 75 ms", false, surge(2, 10*minute, 20, 75*ms), minute, goodputAndLatency(95, 1.7)},
		{"10x, tenth minute, 20 workers of 75 ms", false, surge(10, 10*minute, 20, 75*ms), minute, goodputAndLatency(95, 1.7)},
		{"2x, tenth minute, 120 workers of 600 ms", false, surge(2, 10*minute, 120, 600*ms), minute, goodputAndLatency(95, 1.7)},
		{"10x, tenth minute, 120 workers of 600 ms", false, surge(10, 10*minute, 120, 600*ms), minute, goodputAndLatency(95, 1.7)},
		{"2x, tenth minute, 2,000 workers of 4 s", false, surge(2, 10*minute, 2000, 4), minute, goodputAndLatency(94, 1.7)},
		{"10x, tenth minute, 2,000 workers of 4 s", false, surge(10, 10*minute, 2000, 4), minute, goodputAndLatency(94, 1.7)},
		{"Cold start at 3x, first 10 s", true, pool(usualWorkers, usualMean, steady(3, 10)), 10, goodputOf(95)},
		{"80% load, and three workers in four stop", false, change(0.8, 0.25, 1), minute, goodputOf(95)},
		{"2x, second minute, 4 workers of 45 ms", true, surge(2, 2*minute, 4, 45*ms), minute, goodputOf(85)},
		{"2x, second minute, requests of 5 ms and 500 ms", false, mixed, minute, goodputOf(85)},
		{"80% load, and workers become 4 times slower", false, change(0.8, 1, 4), minute, goodputOf(85)},
		{"90% load from cold, first 20 s", true, pool(usualWorkers, usualMean, steady(0.9, 20)), 20, fewRefused},
		{"90% load from cold, 2,000 workers of 800 ms", false, pool(2000, 800*ms, steady(0.9, minute)), minute, fewRefused},
		{"90% load, and latency rises 4x with capacity kept", false, change(0.9, 4, 4), minute, fewRefused},
		{"90% load from cold, 1% of it 30 s streams", false, streams, 2 * minute, fewRefused},
		{"3x, the critical 20%", true, critical, minute, favouredServed},
		{"3x, ten small tenants beside one with 90%", true, tenants, minute, favouredServed},
		{"2x, tenth minute, 8 replicas on 144 workers of 130 ms", false, fleet, minute, fleetTarget},
		{"Cold start at 3x, third minute, the same replicas", false, coldFleet, minute, fleetTarget},
	}
}

func TestTargets(t *testing.T) {
	bulk.Only(t)
	field := []contestant{sluice}
	if *full && *withPeers {
		field = append(field, peers...)
	}
	var table strings.Builder
	table.WriteString("| Scenario | Target |")
	for _, who := range field {
		fmt.Fprintf(&table, " %s |", who.name)
	}
	fmt.Fprintf(&table, "\n|%s\n", strings.Repeat("---|", 2+len(field)))
	for _, row := range tableRows() {
		if !row.quick && !*full {
			continue
		}
		t.Run(row.name, func(t *testing.T) {
			cells := []string{row.name, row.text}
			for _, who := range field {
				got := row.service.simulate(t, who, row.measured)
				cells = append(cells, row.show(got))
				if who.name == sluice.name {
					row.check(t, got)
				}
			}
			fmt.Fprintf(&table, "| %s |\n", strings.Join(cells, " | "))
		})
	}
	if *full {
		fmt.Print(table.String())
	}
}
