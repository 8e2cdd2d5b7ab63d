package main

import (
	"context"
	"fmt"
	"math"
	"net/http"
	"runtime"
	"strings"
)

// setUps measures what each set-up adds to a request on Chi, and then how that
// compares on every router, with few and many clients and goroutines.
func (b *bench) setUps(ctx context.Context, r *report) error {
	defer runtime.KeepAlive(ballast())
	chi := setting{routers[len(routers)-1], b.setUpClients, 1}
	rows := [][]string{{"Set-up", "Sluice (ns)", "Allocations", "Quickest peer", "Peer (ns)", "Times less"}}
	for _, s := range allSetUps() {
		c, err := b.compare(ctx, &s, chi)
		if err != nil {
			return err
		}
		rows = append(rows, []string{s.name, cell(c.ours, 0), cell(c.allocs, 1), c.peer.name, cell(c.theirs, 0), cell(c.ratio(), 2)})
		r.target("Set-up: "+s.name+" (against "+c.peer.name+")", s.sluice, c.ratio(), atLeast(s.goal, "× less"))
	}
	r.print("Set-ups", fmt.Sprintf("Time added to a request on Chi, with token buckets in memory and %s, measured as above.", plural(b.setUpClients, "client")))
	r.markdown(rows, "--:")
	return nil
}

// settings repeats the set-ups on every router, with few and many clients and goroutines.
func (b *bench) settings(ctx context.Context, r *report) error {
	defer runtime.KeepAlive(ballast())
	const fewClients = 10
	manyGoroutines := min(16, b.callers)
	brief := *b
	brief.duration /= 10
	rows := [][]string{{"Times less"}}
	for _, router := range routers {
		rows[0] = append(rows[0], router.name+", 1 goroutine", fmt.Sprintf("%s, %d", router.name, manyGoroutines))
	}
	for _, s := range allSetUps() {
		row := []string{s.name}
		for _, router := range routers {
			for _, goroutines := range []int{1, manyGoroutines} {
				var ratios []string
				for _, clients := range []int{fewClients, b.setUpClients} {
					c, err := brief.compare(ctx, &s, setting{router, clients, goroutines})
					if err != nil {
						return err
					}
					ratios = append(ratios, cell(c.ratio(), 1))
				}
				row = append(row, strings.Join(ratios, " / "))
			}
		}
		rows = append(rows, row)
	}
	r.print("Settings", fmt.Sprintf("The set-ups against the quickest peer, with %d / %s.", fewClients, plural(b.setUpClients, "client")))
	r.markdown(rows, "--:")
	return nil
}

// A setting is where a set-up is measured.
type setting struct {
	router              router
	clients, goroutines int
}

// A comparison is what Sluice and its quickest peer add to a request.
type comparison struct {
	ours, theirs, allocs float64
	peer                 *contestant
}

func (c comparison) ratio() float64 { return timesLess(c.ours, c.theirs) }

func (b *bench) compare(ctx context.Context, s *setUp, in setting) (comparison, error) {
	field := append(b.chosen(append([]*contestant{s.sluice}, s.peers...)), baseline)
	if s.wraps && in.router.name == "Gin" {
		field = nil
	}
	got, err := b.interleave(ctx, s.name+", "+in.router.name, field, func(c *contestant) (figures, error) { return b.setUpTurn(s, c, in) })
	added := func(c *contestant, m metric) float64 { return got.get(c, m) - got.get(baseline, m) }
	best := s.peers[0]
	for _, c := range s.peers {
		if added(c, nanos) < added(best, nanos) || math.IsNaN(added(best, nanos)) {
			best = c
		}
	}
	return comparison{added(s.sluice, nanos), added(best, nanos), added(s.sluice, allocs), best}, err
}

func (b *bench) setUpTurn(s *setUp, c *contestant, in setting) (figures, error) {
	t := traffic{clients: in.clients, goroutines: in.goroutines, limit: clientLimit, exchange: newExchange, status: http.StatusOK}
	if in.clients < b.setUpClients {
		t.limit = plenty
	}
	if s.exchange != nil {
		t.exchange = s.exchange
	}
	if s.refuses && c != baseline {
		t.limit, t.status = 1, http.StatusTooManyRequests
	}
	if !s.endless {
		if err := in.router.checkLimits(c, t.exchange); err != nil {
			return nil, err
		}
	}
	return b.timeTraffic(c, in.router, t)
}
