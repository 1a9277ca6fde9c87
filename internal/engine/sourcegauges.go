package engine

import (
	"context"

	"github.com/unless/unless/internal/telemetry"
)

// reportSources is [Engine.reportStorage] for the sources of events.
func (e *Engine) reportSources(ctx context.Context) (stop func()) {
	gauges, err := e.telemetry.ObserveSources(e.readSources)
	if err != nil {
		e.Namespace.Logger.WarnContext(ctx, "the metrics will lack the sources", "error", err)
		return func() {}
	}
	return func() { _ = gauges.Unregister() }
}

func (e *Engine) readSources(ctx context.Context) (read []telemetry.Source) {
	ctx, cancel := context.WithTimeout(ctx, storageTimeout)
	defer cancel()
	statuses, err := e.Sources.Status(ctx)
	if err != nil {
		e.Namespace.Logger.WarnContext(ctx, "the metrics lack the sources, which could not be read", "error", err)
	}
	for _, s := range statuses {
		read = append(read, telemetry.Source{
			Name: s.Source, Kind: s.Kind,
			Unread: int64(s.Unread), Retrying: int64(s.Retrying), SetAside: int64(s.SetAside), Dropped: int64(s.Dropped),
		})
	}
	return read
}
