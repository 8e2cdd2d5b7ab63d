package metrics

import (
	"strconv"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/sluice/sluice/core"
)

var (
	adaptiveLimit    = describe("adaptive_limit", "Requests that an adaptive rule now lets be at work in this process.", "rule")
	adaptiveBaseline = describe("adaptive_baseline_seconds", "Mean latency that an adaptive rule expects when nothing queues.", "rule")
	adaptiveShed     = describe("adaptive_shed_total", "Requests that an adaptive rule has refused, or in shadow would have.", "rule", "priority")
)

// adaptive reports a rule's adaptive limit, unless that is nil.
func (s sink) adaptive(rule string, stats *core.AdaptiveStats) {
	if stats == nil {
		return
	}
	s.gauge(adaptiveLimit, stats.Limit, rule)
	s <- prometheus.MustNewConstMetric(adaptiveBaseline, prometheus.GaugeValue, stats.Baseline.Seconds(), rule)
	s.counter(adaptiveShed, stats.Shed[0], rule, "0") // always, so that a rate sees the first refusals
	for priority, n := range stats.Shed {
		if priority != 0 {
			s.counter(adaptiveShed, n, rule, strconv.Itoa(priority))
		}
	}
	if stats.ShedOther > 0 {
		s.counter(adaptiveShed, stats.ShedOther, rule, "other")
	}
}
