package relay

import (
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/unless/unless/internal/telemetry"
)

// scrapePatience keeps a database that hangs from failing a whole scrape.
const scrapePatience = 2 * time.Second

// observe counts the table at each collection. While it cannot, the gauges are absent, and health says why.
func (r *Relay) observe() (metric.Registration, error) {
	meter := telemetry.Meter(otel.GetMeterProvider(), r.scheduler.Namespace(), 0)
	var errs []error
	gauge := func(name, unit, description string) metric.Float64ObservableGauge {
		made, err := meter.Float64ObservableGauge(name, metric.WithUnit(unit), metric.WithDescription(description))
		errs = append(errs, err)
		return made
	}
	waiting := gauge("unless.outbox.waiting", "{row}", "Rows of the outbox that are yet to be sent.")
	age := gauge("unless.outbox.age", "s", "How long ago the oldest waiting row was written.")
	parked := gauge("unless.outbox.parked", "{row}", "Rows of the outbox that can never be sent.")
	cancels := gauge("unless.outbox.parked_cancels", "{row}", "Parked rows that were to cancel, skip or erase.")
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	labels := metric.WithAttributes(attribute.String("unless.namespace", r.scheduler.Namespace()))
	return meter.RegisterCallback(func(ctx context.Context, o metric.Observer) error {
		ctx, cancel := context.WithTimeout(ctx, scrapePatience)
		defer cancel()
		if stats, err := r.count(ctx, nil); err == nil {
			o.ObserveFloat64(waiting, float64(stats.Waiting), labels)
			o.ObserveFloat64(age, time.Duration(stats.OldestAge).Seconds(), labels)
			o.ObserveFloat64(parked, float64(stats.Parked), labels)
			o.ObserveFloat64(cancels, float64(stats.ParkedCancels), labels)
		}
		return nil
	}, waiting, age, parked, cancels)
}
