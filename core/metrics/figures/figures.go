// Package figures defines the metrics that a limiter exports, and reads them, for any metrics system.
// Packages metrics (Prometheus) and otelsluice (OpenTelemetry) only translate them.
//
// No label comes from a client, and counting a request takes no lock and allocates nothing.
package figures

import (
	"iter"
	"slices"
)

// A Figure is one metric. It must not be changed.
type Figure struct {
	// Name is in OpenTelemetry's style, such as "sluice.wait.duration".
	Name string
	// Unit is "s", "By", or what is counted in braces. It is "" for a flag.
	Unit   string
	Help   string
	Kind   Kind
	Labels []string
}

// A Kind says how a metric's value changes.
type Kind uint8

// These are the kinds.
const (
	Counter   Kind = iota // A counter only rises.
	Level                 // A level rises and falls, and the levels of replicas can be added up.
	Gauge                 // A gauge rises and falls, and a sum of gauges means nothing.
	Histogram             // A histogram counts observations by size.
)

var all []*Figure

// All yields every metric.
func All() iter.Seq[*Figure] { return slices.Values(all) }

func define(kind Kind, name, unit, help string, labels ...string) *Figure {
	f := &Figure{Name: "sluice." + name, Unit: unit, Help: help, Kind: kind, Labels: labels}
	all = append(all, f)
	return f
}

// Waits is the histogram of each [core.Decision]'s Waited that is not 0, by rule. An exporter that
// cannot take a whole histogram records the waits itself, with [WaitBounds].
var Waits = define(Histogram, "wait.duration", "s", "Time spent waiting for quota or a slot, by requests that waited.", "rule")

// WaitBounds returns the upper bounds of the buckets of [Waits].
func WaitBounds() []float64 { return slices.Clone(waitBounds) }

var (
	decisions = define(Counter, "decisions", "{decision}", "Verdicts of each rule. A deny list has an empty rule.", "rule", "result")
	refusals  = define(Counter, "refusals", "{decision}", "Refusals by reason, apart from those of shadow rules.", "rule", "reason")
	slots     = define(Level, "slots.in_use", "{slot}", "Concurrency slots that this process holds.", "rule")
	queued    = define(Level, "queued_requests", "{request}", "Requests in this process that wait for quota or a slot.", "rule")

	adaptiveLimit    = define(Level, "adaptive.limit", "{request}", "Requests that an adaptive rule now lets be at work in this process, or 0 while it has no limit.", "rule")
	adaptiveBaseline = define(Gauge, "adaptive.baseline", "s", "Median latency of an adaptive rule's slowest route when nothing queues.", "rule")
	adaptiveShedding = define(Gauge, "adaptive.shedding", "", "1 while an adaptive rule has found overload, otherwise 0.", "rule")
	adaptiveRoutes   = define(Gauge, "adaptive.limited", "", "1 for each route that an adaptive rule now limits, with the evidence of overload.", "rule", "route", "cause")
	adaptiveShed     = define(Counter, "adaptive.shed", "{request}", "Requests that an adaptive rule has refused, or in shadow would have.", "rule", "priority")

	storeLatency  = define(Histogram, "store.call.duration", "s", "Time for each call to the shared store.")
	storeBatch    = define(Histogram, "store.batch.size", "{request}", "Requests in each call to the shared store.")
	storeErrors   = define(Counter, "store.errors", "{request}", "Requests that the shared store did not answer in full.")
	storeDegraded = define(Gauge, "store.degraded", "", "1 while a server of the shared store is out of reach, otherwise 0.")
	storeLosses   = define(Counter, "store.data_losses", "{loss}", "Restarts and failovers in which a server of the shared store has lost data.")
	storeBacklog  = define(Level, "store.backlog.entries", "{entry}", "Charges, refunds, slots and bans that wait to be written back to the shared store.")
	storeLost     = define(Counter, "store.backlog.lost", "{entry}", "Entries that were not written back, as the backlog was full or their call may have run.", "reason")

	memoryBytes = define(Level, "memory.bytes", "By", "Memory taken by the counters in this process.")
	memoryKeys  = define(Level, "memory.keys", "{key}", "Keys in this process, with expired ones not yet dropped.")
	evictions   = define(Counter, "memory.evictions", "{key}", "Live keys dropped for want of memory.")

	reloads = define(Counter, "policy.reloads", "{reload}", "Reloads of the policy file.", "result")
)
