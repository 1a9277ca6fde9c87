package telemetry

import (
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
)

const keySubscription = attribute.Key("unless.subscription")

// SubscriptionLag is how far one subscription is behind.
type SubscriptionLag struct {
	Name   string
	Unread uint64
	Age    time.Duration
}

// ObserveSubscriptions reports what read returns at each collection, until it is unregistered.
func (t *Telemetry) ObserveSubscriptions(read func() []SubscriptionLag) (metric.Registration, error) {
	unread, unreadErr := t.meter.Int64ObservableGauge("unless.subscription.unread",
		metric.WithUnit("{record}"), metric.WithDescription("Records of the log that a subscription has yet to pass."))
	age, ageErr := t.meter.Float64ObservableGauge("unless.subscription.lag",
		metric.WithUnit("s"), metric.WithDescription("The age of the oldest record that a subscription has yet to pass."))
	if err := errors.Join(unreadErr, ageErr); err != nil {
		return nil, err
	}
	return t.meter.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		for _, lag := range read() {
			labels := metric.WithAttributes(keyNamespace.String(t.namespace), keySubscription.String(lag.Name))
			o.ObserveInt64(unread, int64(lag.Unread), labels)
			o.ObserveFloat64(age, lag.Age.Seconds(), labels)
		}
		return nil
	}, unread, age)
}
