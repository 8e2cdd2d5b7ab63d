package figures

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/internal/tally"
	"github.com/sluice/sluice/core/store"
)

// A Reloader is a source of rules that can change while the service runs.
type Reloader interface {
	// Reloads returns how many reloads have succeeded and failed so far.
	Reloads() (succeeded, failed uint64)
}

// A Sample is the value of one of a metric's series.
type Sample struct {
	Figure *Figure
	// Labels has a value for each of the metric's labels.
	Labels    []string
	Value     float64
	Histogram store.Histogram // A histogram has this in place of Value.
}

// A Reader reads one limiter's metrics. It is safe for concurrent use.
type Reader struct {
	limiter *core.Limiter
	policy  Reloader
	rules   tally.Table[counts]
	stop    func()
}

// NewReader returns a reader that counts limiter's decisions from now on, under the rules
// that it has and those that it gets later. policy may be nil.
func NewReader(limiter *core.Limiter, policy Reloader) *Reader {
	r := &Reader{limiter: limiter, policy: policy}
	r.rules.InForce = limiter.RuleNames()
	r.stop = limiter.Observe(func(d core.Decision) { r.rules.Get(d.Rule).add(&d) })
	return r
}

// Close stops the counting.
func (r *Reader) Close() { r.stop() }

// Read calls f with each sample. It does not wait for the store.
func (r *Reader) Read(f func(Sample)) {
	out, stats := sink(f), r.limiter.Stats()
	for _, rule := range stats.Rules {
		name := rule.Rule.Name
		r.rules.Get(name).collect(out, name)
		out.gauge(slots, rule.Slots, name)
		out.gauge(queued, rule.Waiting, name)
		out.adaptive(name, rule.Adaptive)
	}
	r.rules.Get("").collectRefusals(out, "", core.ReasonDenied)

	shared, degraded := cmp.Or(stats.Shared, new(store.Stats)), int64(0)
	if shared.Degraded {
		degraded = 1
	}
	out.histogram(storeLatency, shared.Latency)
	out.histogram(storeBatch, shared.BatchSize)
	out.counter(storeErrors, shared.Errors)
	out.gauge(storeDegraded, degraded)
	out.counter(storeLosses, shared.Losses)
	out.gauge(storeBacklog, shared.Backlog)
	out.counter(storeLost, shared.Dropped, "dropped")
	out.counter(storeLost, shared.InDoubt, "in_doubt")

	out.gauge(memoryBytes, stats.Memory.Bytes)
	out.gauge(memoryKeys, stats.Memory.Keys)
	out.counter(evictions, stats.Memory.Evictions)

	if r.policy != nil {
		succeeded, failed := r.policy.Reloads()
		out.counter(reloads, succeeded, "succeeded")
		out.counter(reloads, failed, "failed")
	}
}

type sink func(Sample)

func (s sink) counter(f *Figure, n uint64, labels ...string) {
	s(Sample{Figure: f, Labels: labels, Value: float64(n)})
}

func (s sink) gauge(f *Figure, n int64, labels ...string) {
	s(Sample{Figure: f, Labels: labels, Value: float64(n)})
}

func (s sink) histogram(f *Figure, h store.Histogram, labels ...string) {
	s(Sample{Figure: f, Labels: labels, Histogram: h})
}

// adaptive reports a rule's adaptive limit, unless stats is nil.
func (s sink) adaptive(rule string, stats *core.AdaptiveStats) {
	if stats == nil {
		return
	}
	s.gauge(adaptiveLimit, stats.Limit, rule)
	s(Sample{Figure: adaptiveBaseline, Labels: []string{rule}, Value: stats.Baseline.Seconds()})
	shedding := int64(0)
	if stats.Shedding {
		shedding = 1
	}
	s.gauge(adaptiveShedding, shedding, rule)
	for _, route := range stats.Routes {
		s.gauge(adaptiveRoutes, 1, rule, strings.ToValidUTF8(route, "?"), stats.Cause)
	}
	s.counter(adaptiveShed, stats.Shed[0], rule, "0") // This series always exists, so that a rate sees the first refusals.
	for priority, n := range stats.Shed {
		if priority != 0 {
			s.counter(adaptiveShed, n, rule, strconv.Itoa(priority))
		}
	}
	if stats.ShedOther > 0 {
		s.counter(adaptiveShed, stats.ShedOther, rule, "other")
	}
}
