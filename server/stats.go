package server

import (
	"context"
	"maps"
	"net/url"
	"slices"
	"sync/atomic"

	"go.opentelemetry.io/otel/metric"
	"golang.org/x/sync/errgroup"

	"github.com/unless/unless/action"
	"github.com/unless/unless/eventstore"
	"github.com/unless/unless/internal/index"
	"github.com/unless/unless/internal/wire"
	"github.com/unless/unless/projections"
)

// statsReaders bounds the kinds that are looked up at a time.
const statsReaders = 4

// figures falls back on its last reading. Under heavy load a fresh one can take
// longer than any request waits, and that is when they are wanted most.
type figures struct {
	source *projections.Figures
	last   atomic.Pointer[[]projections.KindFigures]
	wanted chan struct{}
}

func newFigures(store *eventstore.Store, meters metric.MeterProvider) (*figures, error) {
	source, err := projections.NewFigures(store, projections.FiguresConfig{MeterProvider: meters})
	f := &figures{source: source, wanted: make(chan struct{}, 1)}
	f.last.Store(new([]projections.KindFigures))
	return f, err
}

func (f *figures) read(ctx context.Context) (kinds []projections.KindFigures, fresh bool) {
	kinds, err := f.source.Read(ctx)
	if err == nil {
		f.last.Store(&kinds)
		return kinds, true
	}
	select {
	case f.wanted <- struct{}{}:
	default:
	}
	return *f.last.Load(), false
}

// keepReading finishes the readings for which a request could not wait.
func (f *figures) keepReading(ctx context.Context) error {
	for {
		select {
		case <-f.wanted:
			if kinds, err := f.source.Read(ctx); err == nil {
				f.last.Store(&kinds)
			}
		case <-ctx.Done():
			return nil
		}
	}
}

func (s *Server) stats(ctx context.Context, _ url.Values) (wire.Stats, error) {
	waiting, cancel := context.WithTimeout(ctx, s.catchUpTimeout)
	defer cancel()
	read, fresh := s.figures.read(waiting)
	stats := wire.Stats{CatchingUp: !fresh || s.index.Sync(waiting) != nil, Now: s.scheduler.Now().UTC()}

	kinds := make(map[string]projections.KindFigures)
	for _, name := range s.kinds {
		kinds[name] = projections.KindFigures{Kind: name}
	}
	for _, kind := range read {
		kinds[kind.Kind] = kind
	}
	stats.Kinds = make([]wire.KindStats, len(kinds))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(statsReaders)
	for i, name := range slices.Sorted(maps.Keys(kinds)) {
		group.Go(func() (err error) {
			stats.Kinds[i], err = s.kindStats(ctx, kinds[name])
			return err
		})
	}
	return stats, group.Wait()
}

func (s *Server) kindStats(ctx context.Context, f projections.KindFigures) (wire.KindStats, error) {
	stats := wire.KindStats{
		Kind: f.Kind, Counts: make(map[action.State]int),
		Backlog: f.Overdue, BacklogAge: wire.Duration(f.OldestOverdue), DrainRate: f.DrainRate,
	}
	for _, state := range action.States() {
		stats.Counts[state] = f.States[state]
	}
	if f.Overdue == 0 || f.DrainRate > 0 {
		stats.TimeToDrain = new(wire.Duration(f.TimeToDrain))
	}
	due, err := s.index.DueNext(ctx, f.Kind)
	if err != nil {
		return stats, err
	}
	lateness, err := s.index.Lateness(ctx, f.Kind)
	if err != nil {
		return stats, err
	}
	stats.DueNext, stats.Lateness = showHistogram(due), showHistogram(lateness)
	kind, err := s.kind(f.Kind)
	if err == nil {
		stats.Paused, err = kind.Paused(ctx)
	}
	return stats, err
}

func showHistogram(h index.Histogram) []wire.Bucket {
	buckets := showAll(h.Counts, func(count int) wire.Bucket { return wire.Bucket{Count: count} })
	for i, bound := range h.Bounds {
		buckets[i].UpTo = new(wire.Duration(bound))
	}
	return buckets
}
