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
	"github.com/unless/unless/internal/clock"
	"github.com/unless/unless/internal/retry"
)

// KindFigures is how one kind stands.
type KindFigures struct {
	Kind string
	// States counts the remembered actions. It has every state, if only with 0.
	States map[action.State]int
	// Overdue is the backlog: the actions whose next attempt is due and has not started.
	// One that a grace, a backoff or a snooze holds back is not due yet.
	Overdue int
	// OldestOverdue is the longest that any of them has been due.
	OldestOverdue time.Duration
	// DrainRate is the attempts started per second, from the first one of the last minute until now.
	DrainRate float64
	// TimeToDrain is Overdue at DrainRate. It is 0 if either of them is.
	TimeToDrain time.Duration
}

// FiguresConfig describes [Figures]. Its zero value is ready for use.
type FiguresConfig struct {
	// MeterProvider gets the gauges. The default is OpenTelemetry's global provider.
	MeterProvider metric.MeterProvider
}

// Figures measures every kind of a namespace, across all its processes. It keeps about
// 100 bytes of memory for each remembered action, and reads the whole log when it
// starts. It is safe for concurrent use.
type Figures struct {
	store      *eventstore.Store
	meters     metric.MeterProvider
	projection *Projection
	running    atomic.Bool
	doubted    clock.Bell

	mu    sync.Mutex
	kinds map[string]*tally
	// doubts has, for each shard, the sequence up to which timelines may have been removed unseen.
	doubts []uint64
	// ready says that the log has been read once, and auditing that doubts are being settled.
	ready, auditing bool
}

// NewFigures returns figures that are not yet running.
func NewFigures(store *eventstore.Store, config FiguresConfig) (*Figures, error) {
	f := &Figures{store: store, meters: config.MeterProvider, doubted: clock.NewBell()}
	if f.meters == nil {
		f.meters = otel.GetMeterProvider()
	}
	var err error
	if f.projection, err = New(store, Config{Apply: f.apply}); err != nil {
		return nil, err
	}
	f.reset()
	return f, nil
}

// Run follows the log and reports the gauges until the context ends; it returns nil
// then. It waits out a broker that is away, and starts afresh if the log has lost its end.
func (f *Figures) Run(ctx context.Context) error {
	if f.running.Swap(true) {
		return errors.New("unless: Run is already running on these figures")
	}
	defer f.running.Store(false)
	gauges, err := registerGauges(f.meters, engine(f.store).Space().Name, func() []KindFigures {
		figures, _ := f.snapshot()
		return figures
	})
	if err != nil {
		return fmt.Errorf("unless: make the gauges: %w", err)
	}
	defer func() { _ = gauges.Unregister() }()

	for {
		group, following := errgroup.WithContext(ctx)
		group.Go(func() error { return f.projection.Run(following, "") })
		group.Go(func() error { return f.keepAuditing(following) })
		err := group.Wait()
		f.reset()
		if ctx.Err() != nil {
			return nil
		}
		if !errors.Is(err, eventstore.ErrAheadOfLog) {
			return err
		}
		engine(f.store).Space().Logger.WarnContext(ctx, "rebuilding the figures from the log", "cause", err)
	}
}

// Read returns the figures of every kind that has any, in the order of their names.
// They include every command that was answered before the call. It waits for Run
// to get that far, for as long as the context lets it.
func (f *Figures) Read(ctx context.Context) ([]KindFigures, error) {
	for backoff := (retry.Backoff{}); ; {
		if err := f.projection.Sync(ctx); err != nil {
			return nil, err
		}
		if figures, sure := f.snapshot(); sure {
			return figures, nil
		}
		if err := backoff.Wait(ctx); err != nil {
			return nil, fmt.Errorf("unless: wait for the figures: %w", err)
		}
	}
}

func (f *Figures) reset() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.kinds, f.doubts = make(map[string]*tally), make([]uint64, f.store.Shards())
	f.ready, f.auditing = false, false
}

func (f *Figures) apply(_ context.Context, batch Batch) error {
	now, retention := engine(f.store).Now(), f.store.Retention()
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, record := range batch.Records {
		t := f.kinds[record.Kind]
		if t == nil {
			t = newTally()
			f.kinds[record.Kind] = t
		}
		t.apply(record)
		if t.advance(now, retention); t.empty(now) {
			delete(f.kinds, record.Kind)
		}
	}
	for shard, seq := range batch.missedAfter {
		f.doubts[shard] = max(f.doubts[shard], seq)
		f.doubted.Ring()
	}
	return nil
}

// snapshot returns nothing until the log has been read once: half a log would
// show finished actions as overdue.
func (f *Figures) snapshot() (figures []KindFigures, sure bool) {
	now, retention := engine(f.store).Now(), f.store.Retention()
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.ready {
		return nil, false
	}
	maps.DeleteFunc(f.kinds, func(_ string, t *tally) bool {
		t.advance(now, retention)
		return t.empty(now)
	})
	for kind, t := range f.kinds {
		figures = append(figures, t.figures(kind, now))
	}
	slices.SortFunc(figures, func(a, b KindFigures) int { return cmp.Compare(a.Kind, b.Kind) })
	return figures, !f.auditing && slices.Max(f.doubts) == 0
}
