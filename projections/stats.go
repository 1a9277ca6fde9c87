package projections

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric"
	"golang.org/x/sync/errgroup"

	"github.com/unless/unless/action"
	"github.com/unless/unless/eventstore"
	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/clock"
	"github.com/unless/unless/internal/eventlog"
)

// KindStats is how one kind stands.
type KindStats struct {
	// Kind is the kind's name.
	Kind string
	// Counts has the number of remembered actions in every state, if only 0.
	Counts map[action.State]int
	// Backlog counts the overdue actions: those whose next attempt is due and has not started.
	// One that a grace, a backoff or a snooze holds back is not due yet.
	Backlog int
	// BacklogAge is the longest that any of them has been due.
	BacklogAge time.Duration
	// DrainRate is the attempts started per second, from the first one of the last minute until now.
	DrainRate float64
	// TimeToDrain is Backlog at DrainRate. It is 0 if either of them is.
	TimeToDrain time.Duration
	// Tenants has the ten tenants with the largest backlogs, largest first. Actions with no tenant are not among them.
	Tenants []TenantStats
}

// StatsConfig describes [Stats]. Its zero value is ready for use.
type StatsConfig struct {
	// MeterProvider gets the gauges. The default is OpenTelemetry's global provider.
	MeterProvider metric.MeterProvider
}

// Stats measures every kind of a namespace, across all its processes. It keeps about
// 100 bytes of memory for each remembered action, and up to as much again for a pending
// one that has a tenant. It reads the whole log when it starts. It is safe for concurrent use.
type Stats struct {
	store      *eventstore.Store
	meters     metric.MeterProvider
	projection *Projection
	running    atomic.Bool
	auditDue   clock.Bell

	mu    sync.Mutex
	kinds map[string]*tally
	// auditThrough has, for each shard, the sequence up to which timelines may have been removed unseen.
	auditThrough []uint64
	// ready says that the log has been read once, and auditing that an audit is under way.
	ready, auditing bool
}

// NewStats returns stats that are not yet running.
func NewStats(store *eventstore.Store, config StatsConfig) (*Stats, error) {
	st := &Stats{store: store, meters: config.MeterProvider, auditDue: clock.NewBell()}
	if st.meters == nil {
		st.meters = otel.GetMeterProvider()
	}
	var err error
	if st.projection, err = New(store, Config{Apply: st.apply}); err != nil {
		return nil, err
	}
	st.reset()
	return st, nil
}

// Run follows the log and reports the gauges until the context ends; it returns nil
// then. It waits out a broker that is away, and starts afresh if the log has lost its end.
func (st *Stats) Run(ctx context.Context) error {
	if st.running.Swap(true) {
		return errors.New("unless: Run is already running on these stats")
	}
	defer st.running.Store(false)
	gauges, err := registerGauges(st.meters, eventlog.Of(st.store).Namespace().Name, func() []KindStats {
		stats, _ := st.snapshot()
		return stats
	})
	if err != nil {
		return fmt.Errorf("unless: make the gauges: %w", err)
	}
	defer func() { _ = gauges.Unregister() }()

	for {
		group, following := errgroup.WithContext(ctx)
		group.Go(func() error { return st.projection.Run(following, "") })
		group.Go(func() error { return st.keepAuditing(following) })
		err := group.Wait()
		st.reset()
		if ctx.Err() != nil {
			return nil
		}
		if !errors.Is(err, eventstore.ErrAheadOfLog) {
			return err
		}
		eventlog.Of(st.store).Namespace().Logger.WarnContext(ctx, "rebuilding the stats from the log", "cause", err)
	}
}

// Read returns the stats of every kind that has any, in the order of their names.
// They include every command that was answered before the call. It waits for Run
// to get that far, for as long as the context lets it.
func (st *Stats) Read(ctx context.Context) ([]KindStats, error) {
	for backoff := (retry.Backoff{}); ; {
		if err := st.projection.Sync(ctx); err != nil {
			return nil, err
		}
		if stats, sure := st.snapshot(); sure {
			return stats, nil
		}
		if err := backoff.Wait(ctx); err != nil {
			return nil, fmt.Errorf("unless: wait for the stats: %w", err)
		}
	}
}

func (st *Stats) reset() {
	st.mu.Lock()
	defer st.mu.Unlock()
	st.kinds, st.auditThrough = make(map[string]*tally), make([]uint64, st.store.Shards())
	st.ready, st.auditing = false, false
}

func (st *Stats) apply(_ context.Context, batch Batch) error {
	now, horizon := eventlog.Of(st.store).Now(), eventlog.Of(st.store).Horizon()
	st.mu.Lock()
	defer st.mu.Unlock()
	for _, record := range batch.Records {
		t := st.kinds[record.Kind]
		if t == nil {
			t = newTally()
			st.kinds[record.Kind] = t
		}
		t.apply(record)
		if t.advance(now, horizon); t.empty(now) {
			delete(st.kinds, record.Kind)
		}
	}
	for shard, seq := range batch.missedAfter {
		st.auditThrough[shard] = max(st.auditThrough[shard], seq)
		st.auditDue.Ring()
	}
	return nil
}

// snapshot returns nothing until the log has been read once: half a log would
// show finished actions as overdue.
func (st *Stats) snapshot() (stats []KindStats, sure bool) {
	now, horizon := eventlog.Of(st.store).Now(), eventlog.Of(st.store).Horizon()
	st.mu.Lock()
	defer st.mu.Unlock()
	if !st.ready {
		return nil, false
	}
	maps.DeleteFunc(st.kinds, func(_ string, t *tally) bool {
		t.advance(now, horizon)
		return t.empty(now)
	})
	for kind, t := range st.kinds {
		stats = append(stats, t.stats(kind, now))
	}
	slices.SortFunc(stats, func(a, b KindStats) int { return cmp.Compare(a.Kind, b.Kind) })
	return stats, !st.auditing && slices.Max(st.auditThrough) == 0
}
