// Package scheduler runs cancellable delayed actions on NATS JetStream: do X at
// time T, unless it is cancelled.
//
// [New] opens a namespace and [Define] names a kind of action. A process may then
// give commands such as [Kind.Schedule] and [Kind.Cancel], or set a handler with
// [Kind.Handle] and call [Scheduler.Run], or both.
//
// Every call waits for a broker that is away, until its context ends. A context
// with no deadline is given one of 30 seconds, except in Run and [Kind.Await].
package scheduler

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

	"github.com/unless/unless/action"
	"github.com/unless/unless/eventstore"
	"github.com/unless/unless/internal/broker"
	"github.com/unless/unless/internal/cleaner"
	"github.com/unless/unless/internal/clock"
	"github.com/unless/unless/internal/dispatch"
	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/loss"
	"github.com/unless/unless/internal/rules"
	"github.com/unless/unless/internal/seam"
	"github.com/unless/unless/internal/telemetry"
	"github.com/unless/unless/internal/timers"
)

const (
	defaultDeadline = 30 * time.Second
	defaultLease    = 15 * time.Second
	shortestLease   = 100 * time.Millisecond
	longestLease    = 100 * 365 * 24 * time.Hour
	defaultShutdown = 20 * time.Second
)

// Config describes a scheduler. Its zero value is ready for use.
type Config struct {
	// Namespace keeps one application's actions apart from another's on the same
	// broker: 1 to 64 letters, digits, '_' or '-'. The default is "default".
	Namespace string

	// Shards, Replicas and Retention are stored with the namespace when it is
	// made. Left at zero, each takes the stored value; a different value is refused.
	//
	// Shards is the number of log streams: 4 by default, at most 64.
	Shards int
	// Replicas is 1 by default, or 3 on a cluster.
	Replicas int
	// Retention is how long a settled action's history and id are remembered: 7
	// days by default. [Scheduler.SetRetention] changes it.
	Retention time.Duration

	// Lease is how long an action stays with a worker that has gone silent. It is
	// renewed while the handler runs. The default is 15 seconds.
	Lease time.Duration
	// ShutdownTimeout is how long Run lets handlers finish before it ends their
	// contexts. The default is 20 seconds.
	ShutdownTimeout time.Duration

	// Logger, TracerProvider and MeterProvider default to [slog.Default] and OpenTelemetry's global providers.
	Logger         *slog.Logger
	TracerProvider trace.TracerProvider
	MeterProvider  metric.MeterProvider
}

// Scheduler is one process's handle on a namespace. It is safe for concurrent use.
// It needs no closing, and never closes the connection that it was given.
type Scheduler struct {
	ns        *broker.Namespace
	clock     clock.Clock
	store     *eventlog.Store
	monitor   *monitor
	telemetry *telemetry.Telemetry
	keeper    *timers.Keeper
	worker    *dispatch.Worker
	cleaner   *cleaner.Cleaner
	running   atomic.Bool
}

// New opens a namespace on the broker, and makes it if it is new. It refuses a
// server that is too old or has no JetStream, and a stream that could drop data.
func New(ctx context.Context, js jetstream.JetStream, config Config) (*Scheduler, error) {
	switch {
	case js == nil:
		return nil, rules.Refuse("JetStream", "is nil")
	case config.Lease != 0 && config.Lease < shortestLease:
		return nil, rules.Refuse("lease", "must be at least %s, not %s", shortestLease, config.Lease)
	case config.Lease > longestLease:
		return nil, rules.Refuse("lease", "must be at most 100 years, not %s", config.Lease)
	case config.ShutdownTimeout < 0:
		return nil, rules.Refuse("shutdown timeout", "must not be negative")
	}
	if config.TracerProvider == nil {
		config.TracerProvider = otel.GetTracerProvider()
	}
	if config.MeterProvider == nil {
		config.MeterProvider = otel.GetMeterProvider()
	}
	namespace := cmp.Or(config.Namespace, "default")
	hooks := seam.From(ctx)
	ctx, cancel := withDeadline(ctx)
	defer cancel()

	s := &Scheduler{clock: hooks.Clock}
	settings := broker.Settings{Shards: config.Shards, Replicas: config.Replicas, Retention: config.Retention}
	var err error
	if s.ns, err = broker.Open(ctx, js, namespace, settings, cmp.Or(config.Logger, slog.Default()).With("namespace", namespace)); err != nil {
		return nil, err
	}
	if s.monitor, err = newMonitor(ctx, s.ns, s.clock); err != nil {
		return nil, fmt.Errorf("unless: open namespace %q: %w", namespace, err)
	}
	ns, conn := s.ns, js.Conn()
	losses := loss.New(ns, loss.Handles{Conn: conn, Logs: ns.Logs, Checkpoints: ns.Checkpoints, Control: ns.Control})
	if s.store, err = eventlog.New(ns, eventlog.Handles{JS: js, Logs: ns.Logs, Timers: ns.Timers}, s.clock, losses); err != nil {
		return nil, fmt.Errorf("unless: open the log: %w", err)
	}
	if s.telemetry, err = telemetry.New(namespace, config.TracerProvider, config.MeterProvider); err != nil {
		return nil, fmt.Errorf("unless: make the metrics: %w", err)
	}
	s.keeper = timers.New(ns, timers.Handles{Conn: conn, Logs: ns.Logs, Timers: ns.Timers, Checkpoints: ns.Checkpoints, Control: ns.Control}, s.clock, losses)
	s.worker = dispatch.New(dispatch.Config{
		Namespace: s.ns, JS: js, Ready: s.ns.Ready, Control: s.ns.Control, Store: s.store, Clock: s.clock, Telemetry: s.telemetry,
		Lease: cmp.Or(config.Lease, defaultLease), Shutdown: cmp.Or(config.ShutdownTimeout, defaultShutdown),
	})
	s.cleaner = cleaner.New(cleaner.Config{Namespace: ns, Conn: conn, Control: ns.Control, Store: s.store, Clock: s.clock, SyncDelay: hooks.SyncDelay})
	hooks.Rest = s.rest
	return s, nil
}

// Run keeps time, runs handlers and removes old history until the context ends. At least one process
// of a namespace must be in Run for actions to fire. A broker that is away is waited for.
//
// When the context ends, Run hands its timers over to the other processes at
// once and takes no new work. It gives running handlers the shutdown timeout to
// finish, then ends their contexts; those run again without using up an attempt.
// It returns nil then, or an error if the connection was closed for good.
func (s *Scheduler) Run(ctx context.Context) error {
	if s.running.Swap(true) {
		return errors.New("unless: Run is already running on this scheduler")
	}
	defer s.running.Store(false)
	defer s.reportStorage(ctx)()
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return s.keeper.Run(ctx) })
	group.Go(func() error { return s.worker.Run(ctx) })
	group.Go(func() error { return s.cleaner.Run(ctx) })
	group.Go(func() error { return s.store.Losses().Run(ctx) })
	group.Go(func() error { return s.monitor.run(ctx) })
	group.Go(func() error { return s.watchHealth(ctx) })
	if err := group.Wait(); err != nil {
		return fmt.Errorf("unless: run: %w", err)
	}
	return nil
}

// Repair rebuilds the timers and queues from the log, which it leaves as it is.
// It returns at once; the processes that are in Run, or the next to start, do
// the work.
//
// It also accepts the loss on every shard that is held because its log has lost records, and lets
// those shards run. An action whose cancel was lost then runs too, so repeat those cancels first.
func (s *Scheduler) Repair(ctx context.Context) error {
	ctx, cancel := withDeadline(ctx)
	defer cancel()
	return describe("repair", s.keeper.Repair(ctx))
}

// SetRetention changes the namespace's retention. Other processes take it up
// within seconds. A longer one does not bring back what the old one had ended.
func (s *Scheduler) SetRetention(ctx context.Context, retention time.Duration) error {
	ctx, cancel := withDeadline(ctx)
	defer cancel()
	return describe("set the retention", s.ns.SetRetention(ctx, retention, s.Now()))
}

// PauseCleaning stops every process from removing records from the log for d, which is
// at most 24 hours. A backup of a running broker needs that. It replaces an earlier pause,
// so 0 resumes. History still ends meanwhile, and what is erased cannot be read, but their bytes stay.
func (s *Scheduler) PauseCleaning(ctx context.Context, d time.Duration) error {
	ctx, cancel := withDeadline(ctx)
	defer cancel()
	return describe("pause cleaning", s.ns.PauseCleaning(ctx, d, s.Now()))
}

// Namespace returns the name of the scheduler's namespace.
func (s *Scheduler) Namespace() string { return s.ns.Name }

// Store returns the namespace's log, for reading and for projections.
func (s *Scheduler) Store() *eventstore.Store { return (*eventstore.Store)(s.store) }

// Now returns the time by which this scheduler stamps commands and fires actions:
// the machine's, corrected if that is over a second from the broker's.
func (s *Scheduler) Now() time.Time { return s.clock.Now().Truncate(time.Microsecond) }

// rest looks at the timekeeper first: only a hint that finishes meanwhile can give it more to do.
func (s *Scheduler) rest(ctx context.Context) (resting bool, until time.Time, err error) {
	finished := s.worker.Finished()
	resting, timers, err := s.keeper.Rest(ctx)
	if !resting {
		return false, until, err
	}
	resting, limits, err := s.worker.Rest(ctx)
	return resting && s.worker.Finished() == finished, clock.Sooner(timers, limits), err
}

func withDeadline(ctx context.Context) (context.Context, context.CancelFunc) {
	if _, ok := ctx.Deadline(); ok {
		return ctx, func() {}
	}
	return context.WithTimeout(ctx, defaultDeadline)
}

func describe(doing string, err error) error {
	if _, refused := errors.AsType[*action.InputError](err); err == nil || refused {
		return err
	}
	return fmt.Errorf("unless: %s: %w", doing, err)
}
