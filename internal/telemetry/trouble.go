package telemetry

import (
	"context"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/unless/unless/internal/health"
)

const keyCause = attribute.Key("unless.cause")

// ObserveTrouble reports a tracker's counts at each collection, until it is unregistered.
func (t *Telemetry) ObserveTrouble(tracker *health.Tracker) (metric.Registration, error) {
	gauge, err := t.meter.Int64ObservableGauge("unless.trouble",
		metric.WithUnit("{part}"), metric.WithDescription("Shards, kinds or other parts that are in trouble, by cause."))
	if err != nil {
		return nil, err
	}
	return t.meter.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		for cause, count := range tracker.Counts() {
			o.ObserveInt64(gauge, int64(count), metric.WithAttributes(keyNamespace.String(t.namespace), keyCause.String(string(cause))))
		}
		return nil
	}, gauge)
}
