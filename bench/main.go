// Bench measures Sluice beside other Go limiters, and prints Markdown tables.
//
//	go run .                                  # everything, in about 17 minutes
//	go run . -sections redis -rounds 9
//	go run . -sections request -only Sluice -cpuprofile cpu.prof
//	go run . -svg ../docs/images/performance.svg
//
// Contestants take turns in each round, and a figure is the median of the
// rounds. A wrong verdict ends the run with an error. A missed target does not.
// The soak test is a command of its own, ./soak.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime"
	"runtime/pprof"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/shirou/gopsutil/v4/cpu"
)

// A bench is the settings of one run.
type bench struct {
	sections         []string
	only             string
	rounds           int
	duration         time.Duration
	profile, svg     string
	out, progressOut io.Writer

	// The sizes that the targets name. Tests make them small.
	clients, setUpClients, manyKeys, redisKeys, callers int
	// lapSize batches of requests make a lap. One has its allocations counted, and the rest are timed.
	lapSize int
	// Zero leaves these settings of Sluice's stores at their defaults.
	maxBytes     int64
	redisTimeout time.Duration
}

type section struct {
	name    string
	measure func(*bench, context.Context, *report) error
}

var sections = []section{
	{"request", (*bench).requests},
	{"setups", (*bench).setUps},
	{"settings", (*bench).settings},
	{"memory", (*bench).memory},
	{"redis", (*bench).redis},
	{"topologies", (*bench).topologies},
	{"instructions", (*bench).instructions},
	{"latency", (*bench).latency},
	{"advance", (*bench).advance},
	{"postgres", (*bench).postgres},
	{"http", (*bench).endToEnd},
}

func main() {
	b := bench{out: os.Stdout, progressOut: os.Stderr, clients: 100_000, setUpClients: 5000, manyKeys: 1_000_000, redisKeys: 10_000, callers: 256, lapSize: 64}
	chosen := flag.String("sections", strings.Join(sectionNames(), ","), "the `sections` to run")
	flag.StringVar(&b.only, "only", "", "run only the contestants whose name has one of these comma-separated `texts`, as for a profile")
	flag.IntVar(&b.rounds, "rounds", 5, "the `number` of rounds")
	flag.DurationVar(&b.duration, "duration", 250*time.Millisecond, "the length of a turn; the request and setups sections turn it into a count, and the memory section ignores it")
	flag.StringVar(&b.profile, "cpuprofile", "", "write a CPU profile to this `file`, with the labels case and contestant")
	flag.StringVar(&b.svg, "svg", "", "plot the request and redis sections in this `file`")
	flag.Parse()
	if flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}
	b.sections = strings.Split(*chosen, ",")

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := b.run(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func sectionNames() (names []string) {
	for _, s := range sections {
		names = append(names, s.name)
	}
	return names
}

func (b *bench) validate() error {
	for _, name := range b.sections {
		if !slices.Contains(sectionNames(), name) {
			return fmt.Errorf("-sections: there is no %q; choose from %s", name, strings.Join(sectionNames(), ", "))
		}
	}
	switch {
	case b.rounds < 1 || b.duration <= 0:
		return errors.New("-rounds and -duration must be above zero")
	case len(b.chosen(contestants)) == 0:
		return fmt.Errorf("-only: no contestant's name has %q", b.only)
	case b.svg != "" && !slices.Contains(b.sections, "request") && !slices.Contains(b.sections, "redis"):
		return errors.New("-svg needs the section request or redis")
	}
	return nil
}

func (b *bench) run(ctx context.Context) error {
	if err := b.validate(); err != nil {
		return err
	}
	if b.profile != "" {
		file, err := os.Create(b.profile)
		if err != nil {
			return err
		}
		defer file.Close()
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	processors, err := cpu.InfoWithContext(ctx)
	if err != nil || len(processors) == 0 {
		return errors.Join(errors.New("cannot name the processor"), err)
	}
	fmt.Fprintf(b.out, "%s, %d cores, %s on %s/%s. Medians of %d rounds, with turns of %v.\n",
		processors[0].ModelName, runtime.GOMAXPROCS(0), runtime.Version(), runtime.GOOS, runtime.GOARCH, b.rounds, b.duration)

	r := &report{out: b.out}
	for _, s := range sections {
		if slices.Contains(b.sections, s.name) {
			if err := s.measure(b, ctx, r); err != nil {
				return fmt.Errorf("%s: %w", s.name, err)
			}
		}
	}
	r.printTargets()
	if b.svg != "" {
		return writePlot(b.svg, r.charts)
	}
	return nil
}
