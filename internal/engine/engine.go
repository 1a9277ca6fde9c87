// Package engine puts the parts of a scheduler together. It opens them, runs their loops, passes
// users' commands to the log, and watches their health. Package scheduler is its typed, public face.
package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"
	"golang.org/x/sync/singleflight"

	"github.com/unless/unless/encryption"
	"github.com/unless/unless/eventstore"
	"github.com/unless/unless/internal/attempt"
	"github.com/unless/unless/internal/broker"
	"github.com/unless/unless/internal/catchup"
	"github.com/unless/unless/internal/cleaner"
	"github.com/unless/unless/internal/clock"
	"github.com/unless/unless/internal/command"
	"github.com/unless/unless/internal/dispatch"
	"github.com/unless/unless/internal/erase"
	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/input"
	"github.com/unless/unless/internal/labels"
	"github.com/unless/unless/internal/labels/guard"
	"github.com/unless/unless/internal/labels/index"
	"github.com/unless/unless/internal/listen"
	"github.com/unless/unless/internal/loss"
	"github.com/unless/unless/internal/source"
	"github.com/unless/unless/internal/subscriptions"
	"github.com/unless/unless/internal/telemetry"
	"github.com/unless/unless/internal/timers"
)

const (
	defaultDeadline = 30 * time.Second
	// clusterOpenDeadline leaves time for elections, and for replacing a derived stream that gets no leader.
	clusterOpenDeadline = 2 * time.Minute
	defaultLease        = 15 * time.Second
	shortestLease       = 100 * time.Millisecond
	longestLease        = 100 * 365 * 24 * time.Hour
	defaultShutdown     = 20 * time.Second
)

// Config has the fields of scheduler.Config, which explains them.
type Config struct {
	Namespace                         string
	Shards, Replicas                  int
	Retention, Lease, ShutdownTimeout time.Duration
	Logger                            *slog.Logger
	TracerProvider                    trace.TracerProvider
	MeterProvider                     metric.MeterProvider
	Codec                             encryption.Codec
	Baggage                           bool
}

// Options is what only tests change.
type Options struct {
	// Clock is the machine's by default.
	Clock clock.Clock
	// SyncDelay, if it is not zero, is how long the broker is taken to need to get a write onto its disk.
	SyncDelay time.Duration
	// Unbalanced leaves the timers with the processes that have them. A shard that changes hands may fire
	// a hint twice, and the second can use up a rate's turn, which would make a test's times differ between runs.
	Unbalanced bool
}

// Engine is one process's share of a namespace. It is safe for concurrent use.
type Engine struct {
	Namespace *broker.Namespace
	Handles   broker.Handles
	Log       *eventlog.Store
	// Finder, Guard and Operations deal with all that has a tag or a tenant.
	Finder     *labels.Finder
	Guard      *guard.Guard
	Operations *labels.Operations
	// Reader is the log as users get it.
	Reader *eventstore.Store
	// Listeners has the readers of the log that waiters and event streams share.
	Listeners *listen.Hub
	Timers    *timers.Keeper
	Worker    *dispatch.Worker
	// CatchUp holds starts back for Sources, and for whatever else can have cancels that are not in the log yet.
	CatchUp *catchup.Gate
	Sources *source.Set
	// Subscriptions send the log's events to other services.
	Subscriptions *subscriptions.Set
	// Middleware runs round the handlers of all kinds.
	Middleware attempt.Chain

	clock     clock.Clock
	monitor   *monitor
	telemetry *telemetry.Telemetry
	cleaner   *cleaner.Cleaner
	running   atomic.Bool
	keys      *keyWatch
	readiness singleflight.Group
	// remembering is held while the namespace is told of its encryption, so that many commands do so once.
	remembering    *semaphore.Weighted
	outbox         atomic.Pointer[Outbox]
	servedDefaults atomic.Pointer[map[string]command.Defaults]
}

// Open opens a namespace on the broker, and makes it if it is new.
func Open(ctx context.Context, js jetstream.JetStream, config Config, options Options) (*Engine, error) {
	switch {
	case js == nil:
		return nil, input.Refuse("JetStream", "is nil")
	case config.Lease != 0 && config.Lease < shortestLease:
		return nil, input.Refuse("lease", "must be at least %s, not %s", shortestLease, config.Lease)
	case config.Lease > longestLease:
		return nil, input.Refuse("lease", "must be at most 100 years, not %s", config.Lease)
	case config.ShutdownTimeout < 0:
		return nil, input.Refuse("shutdown timeout", "must not be negative")
	}
	if config.TracerProvider == nil {
		config.TracerProvider = otel.GetTracerProvider()
	}
	if config.MeterProvider == nil {
		config.MeterProvider = otel.GetMeterProvider()
	}
	namespace := cmp.Or(config.Namespace, "default")
	if options.Clock == nil {
		options.Clock = clock.NewSystem(time.Now)
	}
	patience := defaultDeadline
	if js.Conn().ConnectedClusterName() != "" {
		patience = clusterOpenDeadline
	}
	ctx, cancel := withDeadlineIn(ctx, patience)
	defer cancel()

	e := &Engine{clock: options.Clock}
	settings := broker.Settings{Shards: config.Shards, Replicas: config.Replicas, Retention: config.Retention}
	var err error
	if e.Namespace, e.Handles, err = broker.Open(ctx, js, namespace, settings, cmp.Or(config.Logger, slog.Default()).With("namespace", namespace)); err != nil {
		return nil, err
	}
	if e.monitor, err = newMonitor(ctx, e.Namespace, js.Conn(), e.clock); err != nil {
		return nil, fmt.Errorf("unless: open namespace %q: %w", namespace, err)
	}
	ns, h := e.Namespace, e.Handles
	losses := loss.New(ns, loss.Handles{Conn: h.Conn, Logs: h.Logs, Checkpoints: h.Checkpoints, Control: h.Control})
	if e.Log, err = eventlog.New(ns, eventlog.Handles{JS: js, Logs: h.Logs, Timers: h.Timers}, e.clock, losses); err != nil {
		return nil, fmt.Errorf("unless: open the log: %w", err)
	}
	labelIndex := index.New(ns, h)
	e.Finder = labels.NewFinder(e.Log, labelIndex)
	e.Guard = guard.New(e.Log, labelIndex)
	e.Operations = labels.NewOperations(e.Log, e.Finder, e.Guard, erase.New(e.Log, js, e.Guard))
	e.openEncryption(ctx, config.Codec)
	if e.telemetry, err = telemetry.New(namespace, config.TracerProvider, config.MeterProvider); err != nil {
		return nil, fmt.Errorf("unless: make the metrics: %w", err)
	}
	e.telemetry.Baggage = config.Baggage
	e.CatchUp = catchup.New(e.clock, ns.Health)
	e.Sources = source.NewSet(source.Config{Namespace: ns, Log: e.Log, Gate: e.CatchUp, Clock: e.clock, Execute: e.executeAny})
	e.Worker = dispatch.New(dispatch.Config{
		Namespace: ns, JS: js, Due: h.Due, Control: h.Control, Clock: e.clock, Telemetry: e.telemetry,
		Store: e.Log, Guard: e.Guard, Operations: e.Operations, CatchUp: e.CatchUp,
		Lease: cmp.Or(config.Lease, defaultLease), Shutdown: cmp.Or(config.ShutdownTimeout, defaultShutdown),
	})
	e.Timers = timers.New(ns, timers.Handles{
		Conn: h.Conn, Logs: h.Logs, Timers: h.Timers, Checkpoints: h.Checkpoints, Control: h.Control,
		Labels: labelIndex, ApplyOperations: e.Guard.ApplyLate,
	}, e.clock, losses)
	e.Timers.Unbalanced = options.Unbalanced
	e.Log.Room = e.monitor
	e.cleaner = cleaner.New(cleaner.Config{
		Namespace: ns, Conn: h.Conn, Control: h.Control,
		Store: e.Log, Guard: e.Guard, Clock: e.clock, SyncDelay: options.SyncDelay,
	})
	e.Listeners = listen.NewHub(e.Log)
	e.Reader = eventlog.Attach(new(eventstore.Store), e.Log)
	e.Subscriptions = subscriptions.New(e.Reader, e.telemetry)
	return e, nil
}

// Run runs every loop until the context ends.
func (e *Engine) Run(ctx context.Context) error {
	if e.running.Swap(true) {
		return errors.New("unless: Run is already running on this scheduler")
	}
	defer e.running.Store(false)
	defer e.reportStorage(ctx)()
	defer e.reportSources(ctx)()
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return e.Timers.Run(ctx) })
	group.Go(func() error { return e.Worker.Run(ctx) })
	group.Go(func() error { return e.Sources.Run(ctx) })
	group.Go(func() error { return e.Subscriptions.Run(ctx) })
	group.Go(func() error { return e.cleaner.Run(ctx) })
	group.Go(func() error { return e.Log.Losses().Run(ctx) })
	group.Go(func() error { return e.monitor.run(ctx) })
	group.Go(func() error { return e.Namespace.ReplaceLeaderless(ctx) })
	group.Go(func() error { return e.watchHealth(ctx) })
	group.Go(func() error { return e.keys.run(ctx) })
	if err := group.Wait(); err != nil {
		return fmt.Errorf("unless: run: %w", err)
	}
	return nil
}

// Now returns the time by which commands are stamped and actions fire.
func (e *Engine) Now() time.Time { return e.clock.Now().Truncate(time.Microsecond) }

// WithDeadline gives a context that has no deadline the default one.
func WithDeadline(ctx context.Context) (context.Context, context.CancelFunc) {
	return withDeadlineIn(ctx, defaultDeadline)
}

func withDeadlineIn(ctx context.Context, d time.Duration) (context.Context, context.CancelFunc) {
	if _, ok := ctx.Deadline(); ok {
		return ctx, func() {}
	}
	return context.WithTimeout(ctx, d)
}
