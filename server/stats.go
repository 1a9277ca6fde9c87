package server

import (
	"context"
	"errors"
	"maps"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/metric"
	"golang.org/x/sync/errgroup"

	"github.com/unless/unless/action"
	"github.com/unless/unless/eventstore"
	"github.com/unless/unless/internal/broker"
	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/wire"
	"github.com/unless/unless/projections"
	"github.com/unless/unless/server/internal/index"
	"github.com/unless/unless/server/internal/why"
)

const (
	// kindsAtOnce bounds the kinds that are looked up in the index at a time.
	kindsAtOnce = 4
	// refreshEvery is how often the last reading is renewed, if no one asks for the stats.
	refreshEvery = 20 * time.Second
)

// statsReader falls back on its last reading. Under heavy load a fresh one can take
// longer than any request waits, and that is when they are wanted most.
type statsReader struct {
	source *projections.Stats
	last   atomic.Pointer[[]projections.KindStats]
	wanted chan struct{}
	// began is when the reader was made, and hasRead says that it has had a whole reading since.
	began   time.Time
	hasRead atomic.Bool
}

func newStatsReader(log *eventstore.Store, meters metric.MeterProvider) (*statsReader, error) {
	source, err := projections.NewStats(log, projections.StatsConfig{MeterProvider: meters})
	r := &statsReader{source: source, wanted: make(chan struct{}, 1), began: eventlog.Of(log).Now()}
	r.last.Store(new([]projections.KindStats))
	return r, err
}

func (r *statsReader) read(ctx context.Context) (kinds []projections.KindStats, fresh bool) {
	kinds, err := r.source.Read(ctx)
	if err == nil {
		r.keep(kinds)
		return kinds, true
	}
	select {
	case r.wanted <- struct{}{}:
	default:
	}
	return *r.last.Load(), false
}

func (r *statsReader) keep(kinds []projections.KindStats) {
	r.last.Store(&kinds)
	r.hasRead.Store(true)
}

// watched reports whether a minute's backlog is known. The log may have lost what was overdue before the server began.
func (r *statsReader) watched(minute time.Time) bool {
	return r.hasRead.Load() && minute.Add(time.Minute).After(r.began)
}

// keepReading finishes the readings for which a request could not wait.
func (r *statsReader) keepReading(ctx context.Context) error {
	for {
		select {
		case <-r.wanted:
		case <-time.After(refreshEvery):
		case <-ctx.Done():
			return nil
		}
		if kinds, err := r.source.Read(ctx); err == nil {
			r.keep(kinds)
		}
	}
}

func (s *Server) namespace() *broker.Namespace { return eventlog.Of(s.scheduler.Store()).Namespace() }

func (s *Server) stats(ctx context.Context, _ url.Values) (wire.Stats, error) {
	waiting, cancel := context.WithTimeout(ctx, s.catchUpTimeout)
	defer cancel()
	// These are asked at once, since stats that are behind use up all of the wait.
	var asking sync.WaitGroup
	var storage *broker.Storage
	asking.Go(func() { storage = s.storage(waiting) })
	var sources []wire.SourceStats
	asking.Go(func() { sources = s.sources(waiting) })
	var subscriptions []wire.SubscriptionStats
	asking.Go(func() { subscriptions = s.subscriptions(waiting) })
	var outbox *wire.OutboxStats
	asking.Go(func() { outbox = s.outboxStats(waiting) })
	asking.Go(func() { _ = s.scheduler.Health(waiting) })
	read, fresh := s.statsReader.read(waiting)
	stats := wire.Stats{CatchingUp: !fresh || s.index.Sync(waiting) != nil, Now: s.scheduler.Now().UTC()}
	stats.Caller = showCaller(grantOf(ctx))
	asking.Wait()
	stats.Sources, stats.Subscriptions, stats.Outbox = sources, subscriptions, outbox
	taken := 0.0
	if storage != nil {
		stats.Storage, stats.Cluster, taken = showStorage(*storage), showCluster(storage.Cluster), storage.Taken
	}
	stats.Troubles = append(s.troubles(ctx, taken), ownParkedRows(ctx, outbox)...)

	kinds := make(map[string]projections.KindStats)
	for _, name := range s.settings.Load().kinds {
		empty := projections.KindStats{Kind: name, Handled: s.namespace().Roster.Handled(name), Status: projections.StatusOK}
		if empty.Handled != nil && !*empty.Handled {
			empty.Status = projections.StatusUnhandled
		}
		kinds[name] = empty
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
func (s *Server) storage(ctx context.Context) *broker.Storage {
	// The storage is that of all kinds together.
	if grantOf(ctx).Limited() {
		return nil
	}
	read, err := s.namespace().Storage(ctx)
	if err != nil {
		if !errors.Is(err, context.Canceled) {
			s.logger.WarnContext(ctx, "the stats lack the storage, which could not be read", "error", err)
		}
		return nil
	}
	return &read
}

func showStorage(read broker.Storage) *wire.Storage {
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
		Kind: f.Kind, Paused: f.Paused, Handled: f.Handled, Status: string(f.Status), Counts: make(map[action.State]int),
		Backlog: f.Backlog, BacklogAge: wire.Duration(f.BacklogAge), Blocked: f.Blocked, Tenants: showAll(f.Tenants, showTenant),
		DrainRate: f.DrainRate, ArrivalRate: f.ArrivalRate, CompletionRate: f.CompletionRate, FailureRate: f.FailureRate,
	}
	stats.Attention = why.Attention(f, s.namespace().Roster.Limits(f.Kind))
	if f.Backlog == 0 || f.TimeToDrain > 0 {
		stats.TimeToDrain = new(wire.Duration(f.TimeToDrain))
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
	if f.Snoozed == 0 {
		return stats, nil
	}
	// The stats count the snoozes, but keep no keys or texts.
	longest, found, err := s.index.LongestSnoozing(ctx, f.Kind)
	if err != nil || !found {
		return stats, err
	}
	stats.Snoozed = &wire.Snoozed{
		Count: f.Snoozed, Key: longest.Key, Since: longest.SnoozedSince, Cause: longest.SnoozeCause,
	}
	return stats, nil
}

// timelineWithKind adds what may keep a key's actions from running.
func (s *Server) timelineWithKind(ctx context.Context, query url.Values) (wire.Timeline, error) {
	timeline, err := s.timeline(ctx, query)
	if err != nil {
		return timeline, err
	}
	kind := query.Get("kind")
	timeline.Handled = s.namespace().Roster.Handled(kind)
	timeline.Paused, err = s.worker().Paused(ctx, kind)
	return timeline, err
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
