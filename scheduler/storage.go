package scheduler

import (
	"context"
	"time"

	"github.com/unless/unless/internal/telemetry"
)

// storageTimeout keeps a broker that is away from holding up the collection of all other metrics.
const storageTimeout = 2 * time.Second

// reportStorage keeps the storage gauges on until stop is called. The broker
// is asked only when they are collected, so a process without metrics pays nothing.
func (s *Scheduler) reportStorage(ctx context.Context) (stop func()) {
	gauges, err := s.telemetry.ObserveStorage(s.readStorage)
	if err != nil {
		s.ns.Logger.WarnContext(ctx, "the metrics will lack the storage", "error", err)
		return func() {}
	}
	return func() { _ = gauges.Unregister() }
}

func (s *Scheduler) readStorage(ctx context.Context) (_ telemetry.Storage, ok bool) {
	ctx, cancel := context.WithTimeout(ctx, storageTimeout)
	defer cancel()
	storage, err := s.ns.Storage(ctx)
	if err != nil {
		s.ns.Logger.WarnContext(ctx, "the metrics lack the storage, which could not be read", "error", err)
	}
	return telemetry.Storage(storage), err == nil
}
