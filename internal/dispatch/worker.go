// Package dispatch decides who may start next. It pulls hints from READY, passes
// them through package admission, and gives those that are due to package attempt.
package dispatch

import (
	"context"
	"fmt"
	"maps"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/semaphore"

	"github.com/unless/unless/internal/attempt"
	"github.com/unless/unless/internal/broker"
	"github.com/unless/unless/internal/clock"
	"github.com/unless/unless/internal/dispatch/admission"
	"github.com/unless/unless/internal/dispatch/fair"
	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/input"
	"github.com/unless/unless/internal/labels"
	"github.com/unless/unless/internal/labels/guard"
	"github.com/unless/unless/internal/telemetry"
)

// Config is what all kinds share.
type Config struct {
	Namespace       *broker.Namespace
	JS              jetstream.JetStream
	Ready, Due      jetstream.Stream
	Control         jetstream.KeyValue
	Store           *eventlog.Store
	Guard           *guard.Guard
	Operations      *labels.Operations
	Clock           clock.Clock
	Telemetry       *telemetry.Telemetry
	Lease, Shutdown time.Duration
}

// Policy says when and how one kind is run.
type Policy struct {
	admission.Limits
	attempt.Policy
	// Pulled says that the kind has no handler here: workers in other programs call [Worker.Pull].
	Pulled bool
}

// Worker serves READY in one process.
type Worker struct {
	Config
	// After times a shutdown. It is [time.After] outside tests.
	After     func(time.Duration) <-chan time.Time
	admission admission.Controller
	finished  atomic.Uint64
	// opening bounds the kinds that are looking for their consumers.
	opening    *semaphore.Weighted
	unused     unusedConsumers
	ackSamples chan string
	pullers    pullers

	mu    sync.Mutex
	kinds map[string]*kind
	// run is nil unless the worker is taking work.
	run *run
	// started is closed once the first run takes work.
	started chan struct{}
}

// kind is one that this process handles.
type kind struct {
	name   string
	limits admission.Kind
	fleet  fair.Limits
	pulled bool
	runner *attempt.Runner
}

// New returns a worker with no kinds.
func New(config Config) *Worker {
	w := &Worker{
		Config: config, After: time.After, kinds: make(map[string]*kind), ackSamples: make(chan string, 1), started: make(chan struct{}),
		admission: admission.Controller{Control: config.Control, Clock: config.Clock, Health: config.Namespace.Health},
		opening:   semaphore.NewWeighted(maxOpening), unused: unusedConsumers{lock: semaphore.NewWeighted(1)},
		pullers: pullers{until: make(map[string]time.Time)},
	}
	config.Namespace.Roster.Local = w
	return w
}

// Handle adds a kind, also while the worker runs.
func (w *Worker) Handle(name string, policy Policy) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.kinds[name] != nil {
		return fmt.Errorf("unless: kind %q already has a handler", name)
	}
	if len(w.kinds) >= maxKinds {
		return input.Refuse("kind", "is one too many: a namespace can handle %d kinds", maxKinds)
	}
	if policy.Pulled {
		policy.Concurrency = pullSlots
	}
	limits, err := w.admission.Add(name, policy.Limits)
	if err != nil {
		return err
	}
	fleet := fair.Limits{
		FleetConcurrency: policy.FleetConcurrency, TenantConcurrency: policy.TenantConcurrency,
		TenantInterval: policy.TenantInterval, KindInterval: max(policy.Interval, policy.SharedInterval),
	}
	w.kinds[name] = &kind{name: name, limits: limits, fleet: fleet, pulled: policy.Pulled, runner: &attempt.Runner{
		Claims: w.claims(),
		Policy: policy.Policy, Clock: w.Clock, Logger: w.Namespace.Logger, Telemetry: w.Telemetry, OnBusy: w.onBusy,
	}}
	if w.run != nil {
		w.serveKind(w.kinds[name])
	}
	return nil
}

func (w *Worker) onAskedToStop(nudge []byte) {
	name, key, _ := strings.Cut(string(nudge), " ")
	w.mu.Lock()
	defer w.mu.Unlock()
	if k := w.kinds[name]; k != nil {
		k.runner.RenewNow(key)
	}
}

// Finished counts the hints dealt with. If it has changed, the log may have too.
func (w *Worker) Finished() uint64 { return w.finished.Load() }

// Rest reports whether no handler runs, and no hint that this process could take
// waits for anything but a rate limit. The first such wait ends at until.
func (w *Worker) Rest(ctx context.Context) (resting bool, until time.Time, err error) {
	return w.rest(ctx, nil)
}

// rest overlooks the hints in READY under the throttled subjects.
func (w *Worker) rest(ctx context.Context, throttled map[string]bool) (resting bool, until time.Time, err error) {
	queues := w.queues()
	info, err := w.Ready.Info(ctx, jetstream.WithSubjectFilter(">"))
	if err != nil || len(queues) == 0 {
		return false, until, err
	}
	maps.DeleteFunc(info.State.Subjects, func(subject string, _ uint64) bool { return throttled[subject] })
	for _, q := range queues {
		resting, next, err := q.rest(ctx, info.State.Subjects[q.subject] > 0)
		if !resting || err != nil {
			return false, until, err
		}
		until = clock.Sooner(until, next)
	}
	return true, until, nil
}

func (q *queue) rest(ctx context.Context, hasReady bool) (resting bool, until time.Time, err error) {
	w, paused := q.worker, false
	if resting, _ = q.gate.Rest(w.Clock.Now()); !resting {
		return false, until, nil
	}
	if err := q.lookForTenants(ctx); err != nil {
		return false, until, err
	}
	if q.kind.runner != nil && (hasReady || q.isFair()) {
		if paused, err = w.Paused(ctx, q.kind.name); err != nil {
			return false, until, err
		}
	}
	if q.isFair() {
		if resting, until, err = q.restFair(ctx, paused); !resting || err != nil {
			return false, until, err
		}
	}
	resting, throttledUntil := q.gate.Rest(w.Clock.Now())
	// A queue that has gone fair empties READY, unless a hint that it took before is still waiting.
	readyMayWait := paused || !throttledUntil.IsZero() && (!q.isFair() || q.serving.Load() > 0)
	readyMayWait = readyMayWait || q.callers != nil && !q.isFair() && q.callers.idle()
	return resting && (!hasReady || readyMayWait), clock.Sooner(until, throttledUntil), nil
}
