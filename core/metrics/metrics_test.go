package metrics_test

import (
	"context"
	"fmt"
	"log/slog"
	"math"
	"net/netip"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/prometheus/common/expfmt"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/metrics"
	"github.com/sluice/sluice/core/store/memstore"
	"github.com/sluice/sluice/core/store/redisstore"
	"github.com/sluice/sluice/internal/redistest"
	"github.com/sluice/sluice/internal/stores"
)

var ada = &core.Request{IP: netip.MustParseAddr("192.0.2.1"), User: "ada"}

type reloads struct{}

func (reloads) Reloads() (succeeded, failed uint64) { return 3, 1 }

// A service is a gate with a collector on its limiter.
type service struct {
	*core.Gate
	t         testing.TB
	collector *metrics.Collector
}

func start(t testing.TB, config core.Config, rules ...core.Rule) service {
	config.Logger = slog.New(slog.DiscardHandler)
	limiter, err := core.New(config)
	if err != nil {
		t.Fatal(err)
	}
	s := service{t: t, collector: metrics.New(limiter, metrics.Config{Policy: reloads{}})}
	if s.Gate, err = limiter.Gate(rules...); err != nil {
		t.Fatal(err)
	}
	return s
}

func (s service) send(r *core.Request, n int) {
	for range n {
		pass, _ := s.Enter(context.Background(), r)
		pass.Done(200)
	}
}

// scrape returns the text that Prometheus would get, once its linter has passed it.
func (s service) scrape() string {
	s.t.Helper()
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(s.collector)
	if problems, err := testutil.GatherAndLint(registry); err != nil || len(problems) > 0 {
		s.t.Fatal(problems, err)
	}
	families, _ := registry.Gather() // the linter has just done so
	var text strings.Builder
	for _, family := range families {
		if _, err := expfmt.MetricFamilyToText(&text, family); err != nil {
			s.t.Fatal(err)
		}
	}
	return text.String()
}

func (s service) expect(lines ...string) {
	s.t.Helper()
	text := s.scrape()
	for _, line := range lines {
		if !strings.Contains(text, "\nsluice_"+line+"\n") {
			s.t.Fatalf("no sluice_%s in\n%s", line, text)
		}
	}
}

func TestDecisions(t *testing.T) {
	stores.Each(t, func(t *testing.T, open stores.Opener) {
		s := start(t, core.Config{Store: open(), Deny: []string{"user:mallory"}},
			core.Rule{Name: "api", Limit: core.FixedWindow(3, time.Minute)},
			core.Rule{Name: `a "trial"`, Limit: core.FixedWindow(1, time.Minute), Shadow: true})
		s.expect(`decisions_total{result="refused",rule="api"} 0`, `refusals_total{reason="limit",rule="api"} 0`)
		s.send(ada, 5)
		if err := s.Limiter().Ban(t.Context(), "api", ada, time.Hour); err != nil {
			t.Fatal(err)
		}
		s.send(ada, 1)
		s.send(&core.Request{User: "mallory"}, 7)
		s.expect(
			`decisions_total{result="allowed",rule="api"} 3`,
			`decisions_total{result="refused",rule="api"} 3`,
			`refusals_total{reason="limit",rule="api"} 2`,
			`refusals_total{reason="banned",rule="api"} 1`,
			`decisions_total{result="allowed",rule="a \"trial\""} 1`,
			`decisions_total{result="refused",rule="a \"trial\""} 0`,
			`decisions_total{result="shadow_refused",rule="a \"trial\""} 5`,
			`decisions_total{result="refused",rule=""} 7`,
			`refusals_total{reason="denied",rule=""} 7`,
			`policy_reloads_total{result="succeeded"} 3`,
			`policy_reloads_total{result="failed"} 1`,
		)
		s.collector.Close()
		s.send(ada, 1)
		s.expect(`decisions_total{result="refused",rule="api"} 3`)
	})
}

func TestSlotsWaitsAndTimeouts(t *testing.T) {
	stores.Each(t, func(t *testing.T, open stores.Opener) {
		s := start(t, core.Config{Store: open()}, core.Rule{Name: "jobs", Limit: core.Concurrency(1).Queue(2), Local: true, Timeout: 2500 * time.Millisecond})
		var wg sync.WaitGroup
		for range 3 {
			wg.Go(func() {
				_ = s.Do(t.Context(), ada, func(context.Context) error { time.Sleep(time.Second); return nil })
			})
		}
		time.Sleep(time.Millisecond)
		s.expect(`slots_in_use{rule="jobs"} 1`, `queued_requests{rule="jobs"} 2`)
		wg.Wait()
		s.expect(`slots_in_use{rule="jobs"} 0`, `queued_requests{rule="jobs"} 0`,
			`wait_duration_seconds_bucket{rule="jobs",le="0.25"} 0`, `wait_duration_seconds_bucket{rule="jobs",le="1"} 1`,
			`wait_duration_seconds_count{rule="jobs"} 2`, `wait_duration_seconds_sum{rule="jobs"} 3`,
			`decisions_total{result="allowed",rule="jobs"} 3`, `refusals_total{reason="timeout",rule="jobs"} 1`)
	})
}

func TestClientsAddNoSeries(t *testing.T) {
	counters := memstore.New(memstore.Config{MaxBytes: 1 << 20})
	s := start(t, core.Config{Store: counters}, core.Rule{Name: "api", Limit: core.FixedWindow(1, time.Hour), Key: core.ByUser()})
	before := strings.Count(s.scrape(), "\n")
	for i := range 25_000 {
		s.send(&core.Request{User: fmt.Sprint("user", i), Event: fmt.Sprint("event", i)}, 1+i%2)
	}
	if after := strings.Count(s.scrape(), "\n"); after != before {
		t.Errorf("%d lines have become %d", before, after)
	}
	stats := counters.Stats()
	if stats.Evictions == 0 {
		t.Fatal("nothing was evicted")
	}
	s.expect(fmt.Sprint("memory_evictions_total ", stats.Evictions), fmt.Sprint("memory_keys ", stats.Keys), fmt.Sprint("memory_bytes ", float64(stats.Bytes)))
}

func TestSeriesFollowTheRules(t *testing.T) {
	rule := func(name string) core.Rule { return core.Rule{Name: name, Limit: core.FixedWindow(9, time.Hour)} }
	s := start(t, core.Config{}, rule("stays"), rule("goes"))
	s.send(ada, 2)
	if err := s.Update(core.Policy{Rules: []core.Rule{rule("stays"), rule("comes"), rule("stays")}}); err != nil {
		t.Fatal(err)
	}
	s.send(ada, 1)
	s.expect(`decisions_total{result="allowed",rule="stays"} 3`, `decisions_total{result="allowed",rule="comes"} 1`)
	if strings.Contains(s.scrape(), `"goes"`) {
		t.Error("a rule that is gone still has series")
	}
}

func TestStoreHealth(t *testing.T) {
	server := redistest.Start(t)
	shared := redisstore.New(server.Client(t), redisstore.Config{Timeout: 5 * time.Second})
	defer shared.Close()
	s := start(t, core.Config{Store: shared}, core.Rule{Name: "api", Limit: core.FixedWindow(99, time.Hour), OnStoreError: core.FailClosed})
	s.send(ada, 4)
	s.expect("store_degraded 0", "store_errors_total 0", "store_call_duration_seconds_count 4", `store_batch_size_bucket{le="1"} 4`)
	server.Kill()
	s.send(ada, 2)
	s.expect("store_degraded 1", "store_errors_total 2", `refusals_total{reason="store",rule="api"} 2`)
}

func TestDocsNameEveryMetricAndNoOther(t *testing.T) {
	doc, err := os.ReadFile("../../docs/operations.md")
	if err != nil {
		t.Fatal(err)
	}
	var text string
	synctest.Test(t, func(t *testing.T) { text = shedding(t).scrape() })
	name := regexp.MustCompile(`sluice_\w+`)
	for _, used := range name.FindAllString(string(doc), -1) {
		if !strings.Contains(text, "# TYPE "+used+" ") {
			t.Errorf("the docs use %s, which does not exist", used)
		}
	}
	for line := range strings.Lines(text) {
		if strings.HasPrefix(line, "# TYPE") && !strings.Contains(string(doc), "`"+name.FindString(line)+"`") {
			t.Errorf("the docs lack %s", name.FindString(line))
		}
	}
}

var limits = map[string]core.Limit{"allowed": core.TokenBucket(1e15, time.Second), "refused": core.FixedWindow(1, time.Hour)}

func TestCountingAllocatesNothing(t *testing.T) {
	for name, limit := range limits {
		s := start(t, core.Config{}, core.Rule{Name: "api", Limit: limit})
		s.send(ada, 2)
		// The least of many, since the race detector empties pools at random.
		least := math.Inf(1)
		for range 100 {
			least = min(least, testing.AllocsPerRun(1, func() { s.send(ada, 1) }))
		}
		if least != 0 {
			t.Errorf("a request that is %s makes %v allocations", name, least)
		}
	}
}

func BenchmarkRequest(b *testing.B) {
	for _, result := range []string{"allowed", "refused"} {
		for _, state := range []string{"off", "on"} {
			b.Run(result+"/"+state, func(b *testing.B) {
				s := start(b, core.Config{}, core.Rule{Name: "api", Limit: limits[result]})
				if state == "off" {
					s.collector.Close()
				}
				b.ReportAllocs()
				for b.Loop() {
					s.send(ada, 1)
				}
			})
		}
	}
}
