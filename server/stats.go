package server

import (
	"context"
	"errors"
	"maps"
	"net/url"
	"slices"
	"sync/atomic"

	"go.opentelemetry.io/otel/metric"
	"golang.org/x/sync/errgroup"

	"github.com/unless/unless/action"
	"github.com/unless/unless/eventstore"
	"github.com/unless/unless/internal/api/index"
	"github.com/unless/unless/internal/api/wire"
	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/projections"
)

// kindsAtOnce bounds the kinds that are looked up at a time.
const kindsAtOnce = 4

// statsReader falls back on its last reading. Under heavy load a fresh one can take
// longer than any request waits, and that is when they are wanted most.
type statsReader struct {
	source *projections.Stats
	last   atomic.Pointer[[]projections.KindStats]
	wanted chan struct{}
}

func newStatsReader(log *eventstore.Store, meters metric.MeterProvider) (*statsReader, error) {
	source, err := projections.NewStats(log, projections.StatsConfig{MeterProvider: meters})
	r := &statsReader{source: source, wanted: make(chan struct{}, 1)}
	r.last.Store(new([]projections.KindStats))
	return r, err
}

func (r *statsReader) read(ctx context.Context) (kinds []projections.KindStats, fresh bool) {
	kinds, err := r.source.Read(ctx)
	if err == nil {
		r.last.Store(&kinds)
		return kinds, true
	}
	select {
	case r.wanted <- struct{}{}:
	default:
	}
	return *r.last.Load(), false
}

// keepReading finishes the readings for which a request could not wait.
func (r *statsReader) keepReading(ctx context.Context) error {
	for {
		select {
		case <-r.wanted:
			if kinds, err := r.source.Read(ctx); err == nil {
				r.last.Store(&kinds)
			}
		case <-ctx.Done():
			return nil
		}
	}
}

func (s *Server) stats(ctx context.Context, _ url.Values) (wire.Stats, error) {
	waiting, cancel := context.WithTimeout(ctx, s.catchUpTimeout)
	defer cancel()
	// It is asked at once, since stats that are behind use up all of the wait.
	storage := make(chan *wire.Storage, 1)
	go func() { storage <- s.storage(waiting) }()
	read, fresh := s.statsReader.read(waiting)
	stats := wire.Stats{CatchingUp: !fresh || s.index.Sync(waiting) != nil, Now: s.scheduler.Now().UTC()}
	stats.Storage = <-storage

	kinds := make(map[string]projections.KindStats)
	for _, name := range s.kinds {
		kinds[name] = projections.KindStats{Kind: name}
	}
	for _, kind := range read {
		kinds[kind.Kind] = kind
	}
	maps.DeleteFunc(kinds, func(name string, _ projections.KindStats) bool { return !grantOf(ctx).Reaches(name) })
	stats.Kinds = make([]wire.KindStats, len(kinds))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(kindsAtOnce)
	for i, name := range slices.Sorted(maps.Keys(kinds)) {
		group.Go(func() (err error) {
			stats.Kinds[i], err = s.kindStats(ctx, kinds[name])
			return err
		})
	}
	return stats, group.Wait()
}

// storage returns nil if the broker does not answer. The other stats are still worth having.
func (s *Server) storage(ctx context.Context) *wire.Storage {
	// The storage is that of all kinds together.
	if grantOf(ctx).Limited() {
		return nil
	}
	read, err := eventlog.Of(s.scheduler.Store()).Namespace().Storage(ctx)
	if err != nil {
		if !errors.Is(err, context.Canceled) {
			s.logger.WarnContext(ctx, "the stats lack the storage, which could not be read", "error", err)
		}
		return nil
	}
	storage := &wire.Storage{UsedBytes: read.Used}
	if read.Limit > 0 {
		storage.LimitBytes = &read.Limit
	}
	if read.OldestAge > 0 {
		storage.OldestRecordAge = new(wire.Duration(read.OldestAge))
	}
	return storage
}

func (s *Server) kindStats(ctx context.Context, f projections.KindStats) (wire.KindStats, error) {
	stats := wire.KindStats{
		Kind: f.Kind, Counts: make(map[action.State]int),
		Backlog: f.Backlog, BacklogAge: wire.Duration(f.BacklogAge), DrainRate: f.DrainRate, Tenants: showAll(f.Tenants, showTenant),
	}
	for _, state := range action.States() {
		stats.Counts[state] = f.Counts[state]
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
	snoozed, longest, err := s.index.Snoozed(ctx, f.Kind)
	if err != nil {
		return stats, err
	}
	if snoozed > 0 {
		stats.Snoozed = &wire.Snoozed{Count: snoozed, Key: longest.Key, Since: longest.SnoozedSince, Cause: longest.SnoozeCause}
	}
	kind, err := s.kind(f.Kind)
	if err == nil {
		stats.Paused, err = kind.Paused(ctx)
	}
	// The rate looks back a minute, so it outlasts a pause.
	if f.Backlog == 0 || f.DrainRate > 0 && !stats.Paused {
		stats.TimeToDrain = new(wire.Duration(f.TimeToDrain))
	}
	return stats, err
}

func showTenant(t projections.TenantStats) wire.TenantStats {
	return wire.TenantStats{Tenant: t.Tenant, Backlog: t.Backlog, BacklogAge: wire.Duration(t.BacklogAge)}
}

func showHistogram(h index.Histogram) []wire.Bucket {
	buckets := showAll(h.Counts, func(count int) wire.Bucket { return wire.Bucket{Count: count} })
	for i, bound := range h.Bounds {
		buckets[i].UpTo = new(wire.Duration(bound))
	}
	return buckets
}
