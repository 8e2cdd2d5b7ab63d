// Package metrics exports a limiter's decisions and its store's health to
// Prometheus. Use it to graph and alert on limits; package admin shows who is limited.
//
//	prometheus.MustRegister(metrics.New(limiter, metrics.Config{}))
//
// No label comes from a client, and counting a request allocates nothing.
package metrics

import (
	"cmp"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/internal/tally"
	"github.com/sluice/sluice/core/store"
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
type Collector struct {
	limiter *core.Limiter
	policy  Reloader
	rules   tally.Table[counts]
	stop    func()
}

// New returns a collector that counts limiter's decisions from now on, under
// the rules that it has and those that it gets later. It panics if limiter is nil.
func New(limiter *core.Limiter, config Config) *Collector {
	if limiter == nil {
		panic("metrics: the limiter is nil; make one with core.New, and check its error")
	}
	c := &Collector{limiter: limiter, policy: config.Policy}
	c.rules.InForce = limiter.RuleNames()
	c.stop = limiter.Observe(func(d core.Decision) { c.rules.Get(d.Rule).add(&d) })
	return c
}

// Close stops the counting. A collector that lasts as long as its limiter needs no closing.
func (c *Collector) Close() { c.stop() }

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("sluice_"+name, help, labels, nil)
}

var (
	decisions = describe("decisions_total", "Verdicts of each rule. A deny list has an empty rule.", "rule", "result")
	refusals  = describe("refusals_total", "Refusals by reason, apart from those of shadow rules.", "rule", "reason")
	waits     = describe("wait_duration_seconds", "Time spent waiting for quota or a slot, by requests that waited.", "rule")
	slots     = describe("slots_in_use", "Concurrency slots that this process holds.", "rule")
	queued    = describe("queued_requests", "Requests in this process that wait for quota or a slot.", "rule")

	storeLatency  = describe("store_call_duration_seconds", "Time for each call to the shared store.")
	storeBatch    = describe("store_batch_size", "Requests in each call to the shared store.")
	storeErrors   = describe("store_errors_total", "Requests that the shared store did not answer in full.")
	storeDegraded = describe("store_degraded", "1 while a server of the shared store is out of reach, otherwise 0.")
	storeBacklog  = describe("store_backlog_entries", "Charges, refunds, slots and bans that wait to be written back to the shared store.")
	storeLost     = describe("store_backlog_lost_total", "Entries that were not written back, as the backlog was full or their call may have run.", "reason")

	memoryBytes = describe("memory_bytes", "Memory taken by the counters in this process.")
	memoryKeys  = describe("memory_keys", "Keys in this process, with expired ones not yet dropped.")
	evictions   = describe("memory_evictions_total", "Live keys dropped for want of memory.")

	reloads = describe("policy_reloads_total", "Reloads of the policy file.", "result")
)

// Describe implements [prometheus.Collector].
func (c *Collector) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{
		decisions, refusals, waits, slots, queued,
		storeLatency, storeBatch, storeErrors, storeDegraded, storeBacklog, storeLost,
		adaptiveLimit, adaptiveBaseline, adaptiveShed,
		memoryBytes, memoryKeys, evictions, reloads,
	} {
		out <- desc
	}
}

// Collect implements [prometheus.Collector]. It does not wait for the store.
func (c *Collector) Collect(metrics chan<- prometheus.Metric) {
	out, stats := sink(metrics), c.limiter.Stats()
	for _, r := range stats.Rules {
		c.rules.Get(r.Rule.Name).collect(out, r.Rule.Name)
		out.gauge(slots, r.Slots, r.Rule.Name)
		out.gauge(queued, r.Waiting, r.Rule.Name)
		out.adaptive(r.Rule.Name, r.Adaptive)
	}
	c.rules.Get("").collectRefusals(out, "", core.ReasonDenied)

	shared, degraded := cmp.Or(stats.Shared, new(store.Stats)), int64(0)
	if shared.Degraded {
		degraded = 1
	}
	out.histogram(storeLatency, shared.Latency)
	out.histogram(storeBatch, shared.BatchSize)
	out.counter(storeErrors, shared.Errors)
	out.gauge(storeDegraded, degraded)
	out.gauge(storeBacklog, shared.Backlog)
	out.counter(storeLost, shared.Dropped, "dropped")
	out.counter(storeLost, shared.InDoubt, "in_doubt")

	out.gauge(memoryBytes, stats.Memory.Bytes)
	out.gauge(memoryKeys, stats.Memory.Keys)
	out.counter(evictions, stats.Memory.Evictions)

	if c.policy != nil {
		succeeded, failed := c.policy.Reloads()
		out.counter(reloads, succeeded, "succeeded")
		out.counter(reloads, failed, "failed")
	}
}

// A sink takes metrics. None can be invalid, since a rule's name is checked UTF-8.
type sink chan<- prometheus.Metric

func (s sink) counter(desc *prometheus.Desc, n uint64, labels ...string) {
	s <- prometheus.MustNewConstMetric(desc, prometheus.CounterValue, float64(n), labels...)
}

func (s sink) gauge(desc *prometheus.Desc, n int64, labels ...string) {
	s <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(n), labels...)
}

func (s sink) histogram(desc *prometheus.Desc, h store.Histogram, labels ...string) {
	s <- prometheus.MustNewConstHistogram(desc, h.Count, h.Sum, h.Buckets, labels...)
}
