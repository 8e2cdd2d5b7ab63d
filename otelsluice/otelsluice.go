// Package otelsluice exports a limiter to OpenTelemetry: the same figures as the
// Prometheus collector has, and each refusal or wait as an event on the request's span.
//
//	exporter, err := otelsluice.New(limiter, otelsluice.Config{})
//
// No attribute comes from a client. A request that neither waits nor is refused
// makes no call to OpenTelemetry, and allocates nothing.
package otelsluice

import (
	"errors"
	"fmt"
	"slices"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/metrics/figures"
)

// ScopeName is the name of the instrumentation scope.
const ScopeName = "github.com/sluice/sluice/otelsluice"

// Config configures an [Exporter]. The zero Config is ready to use.
type Config struct {
	// MeterProvider gets the figures. The default is the global one.
	MeterProvider metric.MeterProvider
	// Policy, if set, has its reloads counted. A *policy.File is one.
	Policy figures.Reloader
	// Attributes are added to every series and event. Limiters that share a provider need
	// different ones.
	Attributes []attribute.KeyValue
}

// An Exporter reports on one limiter.
type Exporter struct {
	attributes   []attribute.KeyValue
	reader       *figures.Reader
	instruments  map[*figures.Figure]instrument
	waits        metric.Float64Histogram
	registration metric.Registration
	stop         func()
}

// New returns an exporter that reports limiter's decisions from now on, under the
// rules that it has and those that it gets later.
func New(limiter *core.Limiter, config Config) (*Exporter, error) {
	if limiter == nil {
		return nil, errors.New("otelsluice: the limiter is nil; make one with core.New, and check its error")
	}
	if config.MeterProvider == nil {
		config.MeterProvider = otel.GetMeterProvider()
	}
	e := &Exporter{attributes: slices.Clone(config.Attributes), reader: figures.NewReader(limiter, config.Policy)}
	if err := e.register(config.MeterProvider.Meter(ScopeName)); err != nil {
		e.reader.Close()
		return nil, fmt.Errorf("otelsluice: %w", err)
	}
	e.stop = limiter.Observe(func(d core.Decision) {
		if d.Waited > 0 {
			e.noteWait(&d)
		}
		if !d.Allowed {
			e.noteRefusal(&d)
		}
	})
	return e, nil
}

// Close stops the reports. An exporter that lasts as long as its limiter needs no closing.
func (e *Exporter) Close() error {
	e.stop()
	e.reader.Close()
	return e.registration.Unregister()
}
