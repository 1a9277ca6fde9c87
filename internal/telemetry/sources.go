package telemetry

import (
	"context"
	"errors"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
)

const keySource = attribute.Key("unless.source")

// Source is one reading of how far a kind has read a source of events.
type Source struct {
	Name, Kind                          string
	Unread, Retrying, SetAside, Dropped int64
}

// ObserveSources calls read at each collection, until it is unregistered.
func (t *Telemetry) ObserveSources(read func(context.Context) []Source) (metric.Registration, error) {
	var errs []error
	// The totals are gauges too: they are stored, and every process reports the same, so they must not be summed.
	gauge := func(name, description string) metric.Int64ObservableGauge {
		made, err := t.meter.Int64ObservableGauge(name, metric.WithUnit("{event}"), metric.WithDescription(description))
		errs = append(errs, err)
		return made
	}
	unread := gauge("unless.source.unread", "Messages of a source that a kind has still to read.")
	retrying := gauge("unless.source.retrying", "Events whose command was refused, and will be tried again.")
	setAside := gauge("unless.source.set_aside", "Events that could not be used, since the source began.")
	dropped := gauge("unless.source.dropped", "Messages that the stream removed unread, since the source began.")
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	return t.meter.RegisterCallback(func(ctx context.Context, o metric.Observer) error {
		for _, s := range read(ctx) {
			labels := metric.WithAttributes(keyNamespace.String(t.namespace), keySource.String(s.Name), keyKind.String(s.Kind))
			o.ObserveInt64(unread, s.Unread, labels)
			o.ObserveInt64(retrying, s.Retrying, labels)
			o.ObserveInt64(setAside, s.SetAside, labels)
			o.ObserveInt64(dropped, s.Dropped, labels)
		}
		return nil
	}, unread, retrying, setAside, dropped)
}
