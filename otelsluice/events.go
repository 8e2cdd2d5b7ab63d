package otelsluice

import (
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/metrics/figures"
)

// noteWait records a wait under the request's context, so that it can be an exemplar.
func (e *Exporter) noteWait(d *core.Decision) {
	e.waits.Record(d.Context, d.Waited.Seconds(), e.labels(figures.Waits, d.Rule))
	if span := trace.SpanFromContext(d.Context); span.IsRecording() {
		e.addEvent(span, "sluice.waited", attribute.String("rule", d.Rule), attribute.Float64("waited", d.Waited.Seconds()))
	}
}

// noteRefusal leaves the span's status alone: a refusal is no fault of the server.
func (e *Exporter) noteRefusal(d *core.Decision) {
	span := trace.SpanFromContext(d.Context)
	if !span.IsRecording() {
		return
	}
	name := "sluice.refused"
	if d.Shadow {
		name = "sluice.shadow_refused"
	}
	attributes := []attribute.KeyValue{attribute.String("rule", d.Rule), attribute.String("reason", string(d.Reason))}
	if d.RetryAfter > 0 {
		attributes = append(attributes, attribute.Float64("retry_after", d.RetryAfter.Seconds()))
	}
	e.addEvent(span, name, attributes...)
}

func (e *Exporter) addEvent(span trace.Span, name string, attributes ...attribute.KeyValue) {
	span.AddEvent(name, trace.WithAttributes(e.attributes...), trace.WithAttributes(attributes...))
}
