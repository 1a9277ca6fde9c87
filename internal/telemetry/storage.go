package telemetry

import (
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/otel/metric"
)

// Storage is one reading of the storage gauges. Limit is 0 if there is none.
type Storage struct {
	Used, Limit int64
	OldestAge   time.Duration
}

type storageGauges struct {
	used, limit metric.Int64ObservableGauge
	oldestAge   metric.Float64ObservableGauge
}

func newStorageGauges(meter metric.Meter) (g storageGauges, _ error) {
	var errs [3]error
	g.used, errs[0] = meter.Int64ObservableGauge("unless.storage.used",
		metric.WithUnit("By"), metric.WithDescription("Bytes that count against the storage limit, or the size of the log if there is none."))
	g.limit, errs[1] = meter.Int64ObservableGauge("unless.storage.limit",
		metric.WithUnit("By"), metric.WithDescription("The storage limit that leaves the least room."))
	g.oldestAge, errs[2] = meter.Float64ObservableGauge("unless.storage.oldest_record.age",
		metric.WithUnit("s"), metric.WithDescription("How long ago the oldest record in the log was written."))
	return g, errors.Join(errs[:]...)
}

// ObserveStorage calls read at each collection, until it is unregistered. A failed reading
// only leaves the gauges out, since an error would make the SDK drop every other metric too.
func (t *Telemetry) ObserveStorage(read func(context.Context) (_ Storage, ok bool)) (metric.Registration, error) {
	g, namespace := t.storage, metric.WithAttributes(keyNamespace.String(t.namespace))
	return t.meter.RegisterCallback(func(ctx context.Context, o metric.Observer) error {
		storage, ok := read(ctx)
		if !ok {
			return nil
		}
		o.ObserveInt64(g.used, storage.Used, namespace)
		o.ObserveFloat64(g.oldestAge, storage.OldestAge.Seconds(), namespace)
		// A limit of 0 would make every ratio look full.
		if storage.Limit > 0 {
			o.ObserveInt64(g.limit, storage.Limit, namespace)
		}
		return nil
	}, g.used, g.limit, g.oldestAge)
}
