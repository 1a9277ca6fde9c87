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
	"github.com/unless/unless/internal/broker"
	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/clock"
	"github.com/unless/unless/internal/endings"
	"github.com/unless/unless/internal/eventlog"
)

// readingTimeout keeps a broker that is away from holding up the stats, and the collection of all other metrics.
const readingTimeout = 2 * time.Second

// KindStats is how one kind stands.
type KindStats struct {
	// Kind is the kind's name.
	Kind string
	// Status sums up the other fields in one word.
	Status Status
	// Concerns has every status that fits and needs attention, the gravest first. One that another explains is left out.
	Concerns []Status
	// Handled says whether any process runs the kind's handler, or has recently heard from a worker
	// that pulls its actions. It follows a change within a few seconds. It is nil if that is not known.
	Handled *bool
	// Paused says whether the kind is paused.
	Paused bool
	// Counts has the number of remembered actions in every state, if only 0.
	Counts map[action.State]int
	// Backlog counts the overdue actions: those whose next attempt is due and has not started.
	// One that a grace, a backoff or a snooze holds back is not due yet.
	Backlog int
	// BacklogAge is the longest that any of them has been due.
	BacklogAge time.Duration
	// Blocked counts the actions of the backlog that wait behind another action of their key.
	Blocked int
	// Held counts those that wait for a busy service, a source that is behind, a held shard or room in the storage.
	Held int
	// HeldUntil is when the last wait for a busy service ends, or zero if those are not the cause.
	HeldUntil time.Time
	// AtRate says that the backlog waits for its turns under a configured rate.
	AtRate bool
	// Stuck counts the actions whose attempts have kept failing for three minutes or more.
	// StuckAge is the longest that any of them has.
	Stuck    int
	StuckAge time.Duration
	// DrainRate is the attempts started per second, over about the last ten seconds.
	// It leaves out the time before the backlog began, and before a pause or another break.
	DrainRate float64
	// ArrivalRate is the attempts that fall due per second. A
	// single batch that falls due within a second does not count.
	ArrivalRate float64
	// CompletionRate and FailureRate are the attempts that succeed and fail per second. A snooze is neither.
	CompletionRate, FailureRate float64
	// TimeToDrain is how long the backlog that is not blocked or held will take, at DrainRate
	// minus ArrivalRate. It is 0 if there is no backlog, or if its end is not in
	// sight, as when the kind is unhandled, paused, failing or falling behind.
	TimeToDrain time.Duration
	// Snoozed counts the actions that are snoozing, and SnoozeAge is the longest that any of them has been doing so.
	Snoozed   int
	SnoozeAge time.Duration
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
	endingsHandle //nolint:unused // endings.Of uses it, through an interface.

	store      *eventstore.Store
	meters     metric.MeterProvider
	projection *Projection
	running    atomic.Bool
	auditDue   clock.Bell
	namespace  *broker.Namespace

	mu    sync.Mutex
	kinds map[string]*tally
	// paused is the last reading of the pauses.
	paused map[string]bool
	// obstacles is the last reading for the kinds with a backlog.
	obstacles map[string]obstacles
	// auditThrough has, for each shard, the sequence up to which timelines may have been removed unseen.
	auditThrough []uint64
	// ready says that the log has been read once, and auditing that an audit is under way.
	ready, auditing bool
}

// endingsHandle is an alias, so that the embedded field is not exported.
type endingsHandle = endings.Handle //nolint:unused // endings.Of uses it, through an interface.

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
	st.namespace = eventlog.Of(store).Namespace()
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
	gauges := &gaugeParts{meters: st.meters, namespace: st.namespace.Name, read: func(ctx context.Context) []KindStats {
		st.readPauses(ctx)
		st.readObstacles(ctx)
		stats, _ := st.snapshot()
		return stats
	}}
	defer gauges.unregister()
	if err := gauges.cover(0); err != nil {
		return err
	}

	for {
		group, following := errgroup.WithContext(ctx)
		group.Go(func() error { return st.projection.Run(following, "") })
		group.Go(func() error { return st.keepAuditing(following) })
		group.Go(func() error { return st.namespace.Roster.Run(following) })
		group.Go(func() error { return gauges.keepCovering(following, st.mostKinds) })
		err := group.Wait()
		st.reset()
		if ctx.Err() != nil {
			return nil
		}
		if !errors.Is(err, eventstore.ErrAheadOfLog) {
			return err
		}
		st.namespace.Logger.WarnContext(ctx, "rebuilding the stats from the log", "cause", err)
	}
}

// Read returns the stats of every kind that has actions, is served by a process or is paused, in the order of their names.
// They include every command that was answered before the call. It waits for Run
// to get that far, for as long as the context lets it.
func (st *Stats) Read(ctx context.Context) ([]KindStats, error) {
	select {
	case <-st.namespace.Roster.Tried():
	case <-ctx.Done():
		return nil, fmt.Errorf("unless: wait for the stats: %w", ctx.Err())
	}
	st.readPauses(ctx)
	for backoff := (retry.Backoff{}); ; {
		if err := st.projection.Sync(ctx); err != nil {
			return nil, err
		}
		st.readObstacles(ctx)
		if stats, sure := st.snapshot(); sure {
			return stats, nil
		}
		if err := backoff.Wait(ctx); err != nil {
			return nil, fmt.Errorf("unless: wait for the stats: %w", err)
		}
	}
}

// readPauses keeps to the last reading if there is no new one.
func (st *Stats) readPauses(ctx context.Context) {
	brief, cancel := context.WithTimeout(ctx, readingTimeout)
	defer cancel()
	paused, err := st.namespace.PausedKinds(brief)
	if err != nil {
		if ctx.Err() == nil {
			st.namespace.Logger.WarnContext(ctx, "the stats have the pauses as they were last read", "error", err)
		}
		return
	}
	st.mu.Lock()
	defer st.mu.Unlock()
	st.paused = paused
}

// mostKinds returns a number that the kinds of a snapshot do not exceed.
func (st *Stats) mostKinds() int {
	served := len(st.namespace.Roster.Kinds())
	st.mu.Lock()
	defer st.mu.Unlock()
	return served + len(st.kinds) + len(st.paused)
}

func (st *Stats) reset() {
	st.mu.Lock()
	defer st.mu.Unlock()
	st.kinds, st.auditThrough = make(map[string]*tally), make([]uint64, st.store.Shards())
	st.ready, st.auditing = false, false
	endings.Of(st).Clear()
}

func (st *Stats) apply(_ context.Context, batch Batch) error {
	now, horizon := eventlog.Of(st.store).Now(), eventlog.Of(st.store).Horizon()
	st.mu.Lock()
	defer st.mu.Unlock()
	for _, record := range batch.Records {
		t := st.kinds[record.Kind]
		if t == nil {
			t = newTally()
			t.moveBacklog = st.backlogMover(record.Kind)
			st.kinds[record.Kind] = t
		}
		for _, ended := range t.apply(record) {
			endings.Of(st).Add(record.Kind, ended.at, ended.failed, now)
		}
		// Nothing falls due here. A record that is yet to be applied may have cancelled it in time.
		t.expire(horizon)
		if t.empty(now) {
			delete(st.kinds, record.Kind)
		}
	}
	for shard, seq := range batch.missedAfter {
		st.auditThrough[shard] = max(st.auditThrough[shard], seq)
		st.auditDue.Ring()
	}
	return nil
}

func (st *Stats) backlogMover(kind string) func(at time.Time, by int) {
	return func(at time.Time, by int) { endings.Of(st).MoveBacklog(kind, at, by, eventlog.Of(st.store).Now()) }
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
	kinds, none := st.namespace.Roster.Kinds(), newTally()
	maps.Copy(kinds, st.paused)
	for kind := range st.kinds {
		kinds[kind] = true
	}
	for kind := range kinds {
		f := KindStats{Kind: kind, Handled: st.namespace.Roster.Handled(kind), Paused: st.paused[kind]}
		o := st.obstacles[kind]
		o.limits = st.namespace.Roster.Limits(kind)
		stats = append(stats, cmp.Or(st.kinds[kind], none).stats(f, o, now))
	}
	slices.SortFunc(stats, func(a, b KindStats) int { return cmp.Compare(a.Kind, b.Kind) })
	return stats, !st.auditing && slices.Max(st.auditThrough) == 0
}
