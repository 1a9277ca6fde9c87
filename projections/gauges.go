package projections

import (
	"context"
	"errors"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
)

func registerGauges(meter metric.Meter, namespace string, read func(context.Context) []KindStats) (metric.Registration, error) {
	var errs []error
	whole := func(name, unit, description string) metric.Int64ObservableGauge {
		gauge, err := meter.Int64ObservableGauge(name, metric.WithUnit(unit), metric.WithDescription(description))
		errs = append(errs, err)
		return gauge
	}
	fractional := func(name, unit, description string) metric.Float64ObservableGauge {
		gauge, err := meter.Float64ObservableGauge(name, metric.WithUnit(unit), metric.WithDescription(description))
		errs = append(errs, err)
		return gauge
	}
	actions := whole("unless.actions", "{action}", "Remembered actions, by state.")
	backlog := whole("unless.backlog", "{action}", "Actions whose next attempt is due and has not started.")
	age := fractional("unless.backlog.age", "s", "How long the oldest overdue action has been due.")
	blocked := whole("unless.blocked", "{action}", "Overdue actions that wait behind another of their key.")
	rate := fractional("unless.drain.rate", "{attempt}/s", "Attempts started per second, lately.")
	arrivals := fractional("unless.arrival.rate", "{attempt}/s", "Attempts that fall due per second, lately.")
	completions := fractional("unless.completion.rate", "{attempt}/s", "Attempts that succeed per second, lately.")
	failures := fractional("unless.failure.rate", "{attempt}/s", "Attempts that fail per second, lately.")
	left := fractional("unless.drain.time", "s", "Time left to start every overdue action that is not blocked.")
	snoozed := whole("unless.snoozed", "{action}", "Actions that are snoozing.")
	snoozeAge := fractional("unless.snooze.age", "s", "How long ago the action that has snoozed longest first snoozed.")
	handled := whole("unless.handled", "{kind}", "1 if any process handles the kind, and 0 if none does.")
	paused := whole("unless.paused", "{kind}", "1 if the kind is paused.")
	status := whole("unless.status", "{kind}", "1 for the kind's status, and 0 for the others.")
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}

	return meter.RegisterCallback(func(ctx context.Context, o metric.Observer) error {
		for _, f := range read(ctx) {
			kind := metric.WithAttributes(attribute.String("unless.namespace", namespace), attribute.String("unless.kind", f.Kind))
			for state, count := range f.Counts {
				o.ObserveInt64(actions, int64(count), kind, metric.WithAttributes(attribute.String("unless.state", string(state))))
			}
			o.ObserveInt64(backlog, int64(f.Backlog), kind)
			o.ObserveFloat64(age, f.BacklogAge.Seconds(), kind)
			o.ObserveFloat64(rate, f.DrainRate, kind)
			o.ObserveInt64(blocked, int64(f.Blocked), kind)
			o.ObserveFloat64(arrivals, f.ArrivalRate, kind)
			o.ObserveFloat64(completions, f.CompletionRate, kind)
			o.ObserveFloat64(failures, f.FailureRate, kind)
			o.ObserveInt64(snoozed, int64(f.Snoozed), kind)
			o.ObserveFloat64(snoozeAge, f.SnoozeAge.Seconds(), kind)
			o.ObserveInt64(paused, oneIf(f.Paused), kind)
			if f.Handled != nil {
				o.ObserveInt64(handled, oneIf(*f.Handled), kind)
			}
			for _, s := range statuses() {
				o.ObserveInt64(status, oneIf(s == f.Status), kind, metric.WithAttributes(attribute.String("unless.status", string(s))))
			}
			// A backlog that is not draining has no time left, and 0 would read as good news.
			if f.Backlog == 0 || f.TimeToDrain > 0 {
				o.ObserveFloat64(left, f.TimeToDrain.Seconds(), kind)
			}
		}
		return nil
	}, actions, backlog, age, blocked, rate, arrivals, completions, failures, left, snoozed, snoozeAge, handled, paused, status)
}

func oneIf(is bool) int64 {
	if is {
		return 1
	}
	return 0
}
