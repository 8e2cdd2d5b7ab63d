package main

import (
	"context"
	"fmt"
	"math"
	"runtime"
	"runtime/pprof"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
)

// A metric names one thing that a turn measures.
type metric string

// figures holds what one turn measured, or the medians of several.
type figures map[metric]float64

// results holds the figures of each contestant in one case, by its name.
type results map[string]figures

// get returns NaN for a figure that was not measured.
func (r results) get(c *contestant, m metric) float64 {
	if value, ok := r[c.name][m]; ok {
		return value
	}
	return math.NaN()
}

// chosen returns those of the contestants that -only lets in.
func (b *bench) chosen(all []*contestant) []*contestant {
	return slices.DeleteFunc(slices.Clone(all), func(c *contestant) bool {
		return !slices.ContainsFunc(strings.Split(strings.ToLower(b.only), ","), func(text string) bool {
			return strings.Contains(strings.ToLower(c.name), text)
		})
	})
}

// interleave gives each contestant a turn in each round, and returns the medians.
// Each round starts with another contestant, so that none always follows a pause.
func (b *bench) interleave(ctx context.Context, title string, field []*contestant, turn func(*contestant) (figures, error)) (results, error) {
	fmt.Fprintln(b.progressOut, "measuring", title)
	turns := map[string][]figures{}
	for round := range b.rounds {
		for i := range field {
			if err := ctx.Err(); err != nil {
				return nil, err
			}
			c := field[(round+i)%len(field)]
			runtime.GC() // the last contestant's garbage is not this one's cost
			var f figures
			var err error
			pprof.Do(ctx, pprof.Labels("case", title, "contestant", c.name), func(context.Context) { f, err = turn(c) })
			if err != nil {
				return nil, fmt.Errorf("%s: %s: %w", title, c.name, err)
			}
			turns[c.name] = append(turns[c.name], f)
		}
	}
	medians := results{}
	for name, all := range turns {
		medians[name] = figures{}
		for m := range all[0] {
			var values []float64
			for _, f := range all {
				values = append(values, f[m])
			}
			medians[name][m] = median(values)
		}
	}
	return medians, nil
}

func median(values []float64) float64 {
	slices.Sort(values)
	return (values[len(values)/2] + values[(len(values)-1)/2]) / 2
}

// together runs f on n goroutines, and returns the first error.
func together(n int, f func(worker int) error) error {
	var group errgroup.Group
	for worker := range n {
		group.Go(func() error { return f(worker) })
	}
	return group.Wait()
}

// nanosEach divides a duration among n operations.
func nanosEach(d time.Duration, n int) float64 { return float64(d) / float64(n) }
