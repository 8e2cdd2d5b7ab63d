package metrics_test

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/core"
)

// shedding returns a service whose adaptive rule limits a route. It needs a bubble.
func shedding(t *testing.T) service {
	s := start(t, core.Config{}, core.Rule{Name: "load", Limit: core.Adaptive().Latency(time.Millisecond)})
	for range 17 {
		pass, _ := s.Enter(t.Context(), &core.Request{Parts: map[string]string{"route": "/search"}})
		time.Sleep(10 * time.Millisecond)
		pass.Done(200)
	}
	return s
}

func TestSheddingNamesItsRoutesAndCause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := shedding(t)
		for _, want := range []string{`sluice_adaptive_shedding{rule="load"} 1`, `sluice_adaptive_limited{cause="latency",route="/search",rule="load"} 1`} {
			if text := s.scrape(); !strings.Contains(text, want+"\n") {
				t.Errorf("no %s in\n%s", want, text)
			}
		}
	})
}

func TestAdaptiveLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := start(t, core.Config{}, core.Rule{
			Name: "load", Limit: core.Adaptive().Max(1), Wait: time.Millisecond, Priority: func(r *core.Request) int { return int(r.Size) },
		})
		held, _ := s.Enter(t.Context(), ada)
		for priority := range int64(250) {
			s.send(&core.Request{Size: priority - 1}, 1)
		}
		held.Done(200)
		text := s.scrape()
		for _, want := range []string{
			`sluice_adaptive_limit{rule="load"} 1`,
			`sluice_adaptive_baseline_seconds{rule="load"} 0.25`,
			`sluice_adaptive_shed_total{priority="-1",rule="load"} 1`,
			`sluice_adaptive_shed_total{priority="other",rule="load"} 218`,
			`sluice_refusals_total{reason="overloaded",rule="load"} 250`,
		} {
			if !strings.Contains(text, want+"\n") {
				t.Errorf("no %s in\n%s", want, text)
			}
		}
		if n := strings.Count(text, "sluice_adaptive_shed_total{"); n != 33 {
			t.Errorf("%d series of priorities", n)
		}
	})
}
