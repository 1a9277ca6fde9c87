package engine

import (
	"context"
	"time"

	"github.com/unless/unless/internal/telemetry"
)

// storageTimeout keeps a broker that is away from holding up the collection of all other metrics.
const storageTimeout = 2 * time.Second

// reportStorage keeps the storage gauges on until stop is called. The broker
// is asked only when they are collected, so a process without metrics pays nothing.
func (e *Engine) reportStorage(ctx context.Context) (stop func()) {
	gauges, err := e.telemetry.ObserveStorage(e.readStorage)
	if err != nil {
		e.Namespace.Logger.WarnContext(ctx, "the metrics will lack the storage", "error", err)
		return func() {}
	}
	return func() { _ = gauges.Unregister() }
}

func (e *Engine) readStorage(ctx context.Context) (_ telemetry.Storage, ok bool) {
	ctx, cancel := context.WithTimeout(ctx, storageTimeout)
	defer cancel()
	storage, err := e.Namespace.Storage(ctx)
	if err != nil {
		e.Namespace.Logger.WarnContext(ctx, "the metrics lack the storage, which could not be read", "error", err)
	}
	return telemetry.Storage{Used: storage.Used, Limit: storage.Limit, OldestAge: storage.OldestAge}, err == nil
}
