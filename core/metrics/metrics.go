// Package metrics exports a limiter's decisions and its store's health to
// Prometheus. Use it to graph and alert on limits; package admin shows who is limited.
//
//	prometheus.MustRegister(metrics.New(limiter, metrics.Config{}))
//
// No label comes from a client, and counting a request allocates nothing.
package metrics

import (
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/metrics/figures"
)

// Config configures a [Collector]. The zero Config is ready to use.
type Config struct {
	// Policy, if set, has its reloads counted. A *policy.File is one.
	Policy Reloader
}

// A Reloader is a source of rules that can change while the service runs.
type Reloader interface {
	// Reloads returns how many reloads have succeeded and failed so far.
	Reloads() (succeeded, failed uint64)
}

// A Collector is a [prometheus.Collector] for one limiter. To register several,
// give each a label with [prometheus.WrapRegistererWith].
type Collector struct{ reader *figures.Reader }

// New returns a collector that counts limiter's decisions from now on, under
// the rules that it has and those that it gets later. It panics if limiter is nil.
func New(limiter *core.Limiter, config Config) *Collector {
	if limiter == nil {
		panic("metrics: the limiter is nil; make one with core.New, and check its error")
	}
	return &Collector{figures.NewReader(limiter, config.Policy)}
}

// Close stops the counting. A collector that lasts as long as its limiter need not be closed.
func (c *Collector) Close() { c.reader.Close() }

var descs = func() map[*figures.Figure]*prometheus.Desc {
	descs := map[*figures.Figure]*prometheus.Desc{}
	for f := range figures.All() {
		descs[f] = prometheus.NewDesc(nameOf(f), f.Help, f.Labels, nil)
	}
	return descs
}()

// nameOf returns the metric's name in Prometheus's style.
func nameOf(f *figures.Figure) string {
	name := strings.ReplaceAll(f.Name, ".", "_")
	if f.Unit == "s" {
		name += "_seconds"
	}
	if f.Kind == figures.Counter {
		name += "_total"
	}
	return name
}

// Describe implements [prometheus.Collector].
func (c *Collector) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range descs {
		out <- desc
	}
}

// Collect implements [prometheus.Collector]. It does not wait for the store.
func (c *Collector) Collect(out chan<- prometheus.Metric) {
	// No metric can be invalid, since a rule's name is checked to be UTF-8.
	c.reader.Read(func(s figures.Sample) {
		switch desc, h := descs[s.Figure], s.Histogram; s.Figure.Kind {
		case figures.Counter:
			out <- prometheus.MustNewConstMetric(desc, prometheus.CounterValue, s.Value, s.Labels...)
		case figures.Level, figures.Gauge:
			out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, s.Value, s.Labels...)
		case figures.Histogram:
			out <- prometheus.MustNewConstHistogram(desc, h.Count, h.Sum, h.Buckets, s.Labels...)
		}
	})
}
