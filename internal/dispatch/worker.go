// Package dispatch is a process's worker. It takes grants from the dispatcher, passes
// them through package admission, and gives those that are due to package attempt.
package dispatch

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/internal/attempt"
	"github.com/unless/unless/internal/broker"
	"github.com/unless/unless/internal/catchup"
	"github.com/unless/unless/internal/clock"
	"github.com/unless/unless/internal/dispatch/admission"
	"github.com/unless/unless/internal/dispatch/dispatcher"
	"github.com/unless/unless/internal/dispatch/due"
	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/input"
	"github.com/unless/unless/internal/labels"
	"github.com/unless/unless/internal/labels/guard"
	"github.com/unless/unless/internal/telemetry"
)

// maxKinds bounds the kinds of one process, which must fit in one report to the dispatcher.
const maxKinds = 2000

// Config is what all kinds share.
type Config struct {
	Namespace       *broker.Namespace
	JS              jetstream.JetStream
	Due             jetstream.Stream
	Control         jetstream.KeyValue
	Store           *eventlog.Store
	Guard           *guard.Guard
	CatchUp         *catchup.Gate
	Operations      *labels.Operations
	Clock           clock.Clock
	Telemetry       *telemetry.Telemetry
	Lease, Shutdown time.Duration
	// Watch is nil unless the clock is fake.
	Watch *Watch
}

// Policy says when and how one kind is run.
type Policy struct {
	admission.Limits
	attempt.Policy
	// Pulled says that the kind has no handler here: workers in other programs call [Worker.Pull].
	Pulled bool
}

// Worker does due work in one process.
type Worker struct {
	Config
	// After times a shutdown. It is [time.After] outside tests.
	After     func(time.Duration) <-chan time.Time
	admission admission.Controller
	finished  atomic.Uint64
	due       due.Stream
	pullers   pullers

	mu    sync.Mutex
	kinds map[string]*kind
	// retired has, for each kind, the queues that were replaced or removed and may still have work. The oldest is first.
	retired map[string][]*queue
	// run is nil unless the worker is taking work.
	run *run
	// started is closed once the first run takes work.
	started chan struct{}
}

// kind is one that this process handles.
type kind struct {
	name   string
	policy Policy
	limits admission.Kind
	fleet  dispatcher.Limits
	runner *attempt.Runner
}

// New returns a worker with no kinds.
func New(config Config) *Worker {
	w := newWorker(config)
	config.Namespace.Roster.Local = w
	return w
}

func newWorker(config Config) *Worker {
	return &Worker{
		Config:    config,
		After:     time.After,
		admission: admission.Controller{Namespace: config.Namespace, Conn: config.JS.Conn(), Control: config.Control, Clock: config.Clock},
		due:       due.Stream{Namespace: config.Namespace, JS: config.JS, Due: config.Due},
		pullers:   pullers{until: make(map[string]time.Time)},
		kinds:     make(map[string]*kind),
		retired:   make(map[string][]*queue),
		started:   make(chan struct{}),
	}
}

// Handle adds a kind, also while the worker runs.
func (w *Worker) Handle(name string, policy Policy) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.kinds[name] != nil {
		return fmt.Errorf("unless: kind %q already has a handler", name)
	}
	if len(w.kinds) >= maxKinds {
		return input.Refuse("kind", "is one too many: a process can handle %d kinds", maxKinds)
	}
	if policy.Pulled {
		policy.Concurrency = pullSlots
	}
	limits, err := w.admission.Add(name, policy.Limits)
	if err != nil {
		return err
	}
	w.kinds[name] = w.newKind(name, policy, limits)
	if w.run != nil {
		w.serveKind(w.kinds[name])
	}
	return nil
}

func (w *Worker) newKind(name string, policy Policy, limits admission.Kind) *kind {
	fleet := dispatcher.Limits{
		FleetConcurrency: policy.FleetConcurrency, TenantConcurrency: policy.TenantConcurrency,
		TenantInterval: policy.TenantInterval, KindInterval: max(policy.Interval, policy.SharedInterval),
		SharedRate: policy.SharedRate, SharedInterval: policy.SharedInterval,
	}
	return &kind{name: name, policy: policy, limits: limits, fleet: fleet, runner: &attempt.Runner{
		Claims: w.claims(),
		Policy: policy.Policy, Clock: w.Clock, Logger: w.Namespace.Logger, Telemetry: w.Telemetry, OnBusy: w.onBusy,
		OnFailure: w.onFailure,
	}}
}

func (w *Worker) onAskedToStop(nudge []byte) {
	name, key, _ := strings.Cut(string(nudge), " ")
	w.mu.Lock()
	defer w.mu.Unlock()
	if k := w.kinds[name]; k != nil {
		k.runner.RenewNow(key)
	}
	for _, q := range w.retired[name] {
		q.kind.runner.RenewNow(key)
	}
}
