package otelsluice

import (
	"context"
	"errors"
	"slices"
	"strconv"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/sluice/sluice/core/metrics/figures"
)

// An instrument is what reports one figure when a reader collects. OpenTelemetry cannot
// observe a histogram that is already counted, so the store's are three counters each.
type instrument struct {
	value         metric.Float64Observable // or a histogram's sum
	count, bucket metric.Float64Observable
}

// register makes the instruments, and has meter call collect.
func (e *Exporter) register(meter metric.Meter) (err error) {
	var observables []metric.Observable
	add := func(o metric.Float64Observable, failure error) metric.Float64Observable {
		observables, err = append(observables, o), errors.Join(err, failure)
		return o
	}
	e.instruments = map[*figures.Figure]instrument{}
	for f := range figures.All() {
		help, unit := metric.WithDescription(f.Help), metric.WithUnit(f.Unit)
		switch {
		case f == figures.Waits:
			var failure error
			e.waits, failure = meter.Float64Histogram(f.Name, help, unit, metric.WithExplicitBucketBoundaries(figures.WaitBounds()...))
			err = errors.Join(err, failure)
		case f.Kind == figures.Counter:
			e.instruments[f] = instrument{value: add(meter.Float64ObservableCounter(f.Name, help, unit))}
		case f.Kind == figures.Level:
			e.instruments[f] = instrument{value: add(meter.Float64ObservableUpDownCounter(f.Name, help, unit))}
		case f.Kind == figures.Gauge:
			e.instruments[f] = instrument{value: add(meter.Float64ObservableGauge(f.Name, help, unit))}
		case f.Kind == figures.Histogram:
			e.instruments[f] = instrument{
				value:  add(meter.Float64ObservableCounter(f.Name+".sum", help, unit)),
				count:  add(meter.Float64ObservableCounter(f.Name+".count", help, metric.WithUnit("{call}"))),
				bucket: add(meter.Float64ObservableCounter(f.Name+".bucket", help, metric.WithUnit("{call}"))),
			}
		}
	}
	if err == nil {
		e.registration, err = meter.RegisterCallback(e.collect, observables...)
	}
	return err
}

func (e *Exporter) collect(_ context.Context, out metric.Observer) error {
	e.reader.Read(func(s figures.Sample) {
		to, ok := e.instruments[s.Figure]
		if !ok {
			return
		}
		labels := e.labels(s.Figure, s.Labels...)
		if s.Figure.Kind != figures.Histogram {
			out.ObserveFloat64(to.value, s.Value, labels)
			return
		}
		h := s.Histogram
		out.ObserveFloat64(to.value, h.Sum, labels)
		out.ObserveFloat64(to.count, float64(h.Count), labels)
		bucket := func(bound string, n uint64) {
			out.ObserveFloat64(to.bucket, float64(n), labels, metric.WithAttributes(attribute.String("le", bound)))
		}
		for bound, n := range h.Buckets {
			bucket(strconv.FormatFloat(bound, 'g', -1, 64), n)
		}
		bucket("+Inf", h.Count)
	})
	return nil
}

// labels returns the attributes of the figure's series that has the values.
func (e *Exporter) labels(f *figures.Figure, values ...string) metric.MeasurementOption {
	attributes := slices.Grow(slices.Clone(e.attributes), len(values))
	for i, value := range values {
		attributes = append(attributes, attribute.String(f.Labels[i], value))
	}
	return metric.WithAttributeSet(attribute.NewSet(attributes...))
}
