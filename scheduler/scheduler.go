// Package scheduler runs cancellable delayed actions on NATS JetStream: do X at
// time T, unless it is cancelled.
//
// [New] opens a namespace and [Define] names a kind of action. A process may then
// give commands such as [Kind.Schedule] and [Kind.Cancel], or set a handler with
// [Kind.Handle] and call [Scheduler.Run], or both.
//
// Every call waits for a broker that is away, until its context ends. A context with no deadline is given one of
// 30 seconds, except in [Scheduler.Run], [Kind.Await], [Scheduler.AwaitOperation], a backup and a restore.
package scheduler

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/unless/unless/action"
	"github.com/unless/unless/encryption"
	"github.com/unless/unless/eventstore"
	"github.com/unless/unless/internal/engine"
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
	// Replicas is the number of copies: 1 by default, or 3 on a cluster. A higher value than the stored one raises it.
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

	// Codec encodes payloads, saved progress, errors and reasons before they are stored, also in an outbox.
	// Package encryption has one. What was stored without a codec can still be read. See also [Scheduler.RequireEncryption].
	Codec encryption.Codec
	// Baggage stores up to 1 KiB of the W3C baggage in a schedule's context, and puts it into the
	// handler's. Set it where actions are scheduled and where they are handled. The codec does not cover it.
	Baggage bool
}

// Scheduler is one process's handle on a namespace. It is safe for concurrent use.
// It needs no closing, and never closes the connection that it was given.
type Scheduler struct {
	engineHandle //nolint:unused // engine.Of uses it, through an interface.
}

// engineHandle is an alias, so that the embedded field is not exported.
type engineHandle = engine.Handle //nolint:unused // engine.Of uses it, through an interface.

func (s *Scheduler) engine() *engine.Engine { return engine.Of(s) }

// New opens a namespace on the broker, and makes it if it is new. It refuses a
// server that is too old or has no JetStream, and a stream that could drop data.
func New(ctx context.Context, js jetstream.JetStream, config Config) (*Scheduler, error) {
	opened, err := engine.Open(ctx, js, engine.Config(config), engine.Options{})
	if err != nil {
		return nil, err
	}
	return engine.Attach(new(Scheduler), opened), nil
}

// Run keeps time, runs handlers and removes old history until the context ends. At least one process
// of a namespace must be in Run for actions to fire. A broker that is away is waited for.
//
// When the context ends, Run hands its timers over to the other processes at
// once and takes no new work. It gives running handlers the shutdown timeout to
// finish, then ends their contexts; those run again without using up an attempt.
// It returns nil then, or an error if the connection was closed for good.
func (s *Scheduler) Run(ctx context.Context) error { return s.engine().Run(ctx) }

// Health returns nil if actions can run as promised. Otherwise it names the causes: the broker
// is not reachable or does not store, storage is nearly full, a log has lost records, no process
// serves a shard, or a part of this process keeps failing. It does not wait for the broker.
func (s *Scheduler) Health(ctx context.Context) error { return s.engine().Health(ctx) }

// Ready returns nil if commands can be answered, and this process's node of an embedded cluster has caught up.
// Wait for it before you restart the next node. Unlike Health, it is fit for deciding where requests go.
func (s *Scheduler) Ready(ctx context.Context) error {
	if err := s.engine().Ready(ctx); err != nil {
		return fmt.Errorf("unless: %w", err)
	}
	return nil
}

// Repair rebuilds the timers and queues from the log, which it leaves as it is.
// It returns at once; the processes that are in Run, or the next to start, do
// the work.
//
// It also accepts the loss on every shard that is held because its log has lost records, and lets
// those shards run. An action whose cancel was lost then runs too, so repeat those cancels first.
// In the same way it releases a namespace after a [Restore], and opens one that a final backup has closed.
func (s *Scheduler) Repair(ctx context.Context) error {
	ctx, cancel := engine.WithDeadline(ctx)
	defer cancel()
	return describe("repair", s.engine().Timers.Repair(ctx))
}

// SetRetention changes the namespace's retention. Other processes take it up
// within seconds. A longer one does not bring back what the old one had ended.
func (s *Scheduler) SetRetention(ctx context.Context, retention time.Duration) error {
	ctx, cancel := engine.WithDeadline(ctx)
	defer cancel()
	return describe("set the retention", s.engine().Namespace.SetRetention(ctx, retention, s.Now()))
}

// PauseCleaning stops every process from removing records from the log for d, which is at most 24
// hours. A backup with the broker's own tools needs that. It replaces an earlier pause, so 0 resumes.
// Meanwhile old history still expires and erased keys cannot be read, but their bytes stay on disk.
func (s *Scheduler) PauseCleaning(ctx context.Context, d time.Duration) error {
	ctx, cancel := engine.WithDeadline(ctx)
	defer cancel()
	return describe("pause cleaning", s.engine().Namespace.PauseCleaning(ctx, d, s.Now()))
}

// Namespace returns the name of the scheduler's namespace.
func (s *Scheduler) Namespace() string { return s.engine().Namespace.Name }

// Store returns the namespace's log, for reading and for projections.
func (s *Scheduler) Store() *eventstore.Store { return s.engine().Reader }

// Now returns the time by which this scheduler stamps commands and fires actions:
// the machine's, corrected if that is over a second from the broker's.
func (s *Scheduler) Now() time.Time { return s.engine().Now() }

func describe(doing string, err error) error {
	if _, refused := errors.AsType[*action.InputError](err); err == nil || refused {
		return err
	}
	return fmt.Errorf("unless: %s: %w", doing, err)
}
