package projections

import (
	"context"
	"errors"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/unless/unless/internal/telemetry"
)

func registerGauges(meters metric.MeterProvider, namespace string, read func() []KindStats) (metric.Registration, error) {
	meter := meters.Meter(telemetry.Scope)
	var errs []error
	whole := func(name, description string) metric.Int64ObservableGauge {
		gauge, err := meter.Int64ObservableGauge(name, metric.WithUnit("{action}"), metric.WithDescription(description))
		errs = append(errs, err)
		return gauge
	}
	fractional := func(name, unit, description string) metric.Float64ObservableGauge {
		gauge, err := meter.Float64ObservableGauge(name, metric.WithUnit(unit), metric.WithDescription(description))
		errs = append(errs, err)
		return gauge
	}
	actions := whole("unless.actions", "Remembered actions, by state.")
	backlog := whole("unless.backlog", "Actions whose next attempt is due and has not started.")
	age := fractional("unless.backlog.age", "s", "How long the oldest overdue action has been due.")
	rate := fractional("unless.drain.rate", "{attempt}/s", "Attempts started per second, over the last minute.")
	left := fractional("unless.drain.time", "s", "Time left to start every overdue action, at the drain rate.")
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}

	return meter.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		for _, f := range read() {
			kind := metric.WithAttributes(attribute.String("unless.namespace", namespace), attribute.String("unless.kind", f.Kind))
			for state, count := range f.Counts {
				o.ObserveInt64(actions, int64(count), kind, metric.WithAttributes(attribute.String("unless.state", string(state))))
			}
			o.ObserveInt64(backlog, int64(f.Backlog), kind)
			o.ObserveFloat64(age, f.BacklogAge.Seconds(), kind)
			o.ObserveFloat64(rate, f.DrainRate, kind)
			// A backlog that is not draining has no time left, and 0 would read as good news.
			if f.Backlog == 0 || f.DrainRate > 0 {
				o.ObserveFloat64(left, f.TimeToDrain.Seconds(), kind)
			}
		}
		return nil
	}, actions, backlog, age, rate, left)
}
