// Package dispatch takes hints from READY, claims the actions that are due, runs
// their handlers and records how they ended.
package dispatch

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/broker"
	"github.com/unless/unless/internal/clock"
	"github.com/unless/unless/internal/dispatch/ratelimit"
	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/telemetry"
	"github.com/unless/unless/internal/timers/hint"
)

const (
	upkeepConcurrency = 16
	nudgeStop         = "stop"
	// lastWords is how long handlers get to return, and be recorded, once their contexts have ended.
	lastWords = 3 * time.Second
)

// ErrShutdown is the cause with which a handler's context ends when its process stops.
var ErrShutdown = errors.New("unless: the worker is shutting down")

// Config is what all kinds share.
type Config struct {
	Namespace *broker.Namespace
	Store     *eventlog.Store
	Clock     clock.Clock
	Telemetry *telemetry.Telemetry
	Lease     time.Duration
	Shutdown  time.Duration
}

// Policy says how one kind is run.
type Policy struct {
	// Undo is nil if the kind has none.
	Do, Undo    Handler
	Concurrency int
	// MaxAttempts and Timeout are 0 for no limit.
	MaxAttempts            int
	Timeout                time.Duration
	MinBackoff, MaxBackoff time.Duration
	// Interval and SharedInterval are the least times between starts, or 0 for no limit. The first
	// is for this kind, and the second for all the kinds that have the same SharedRate.
	Interval, SharedInterval time.Duration
	SharedRate               string
}

// Handler runs one attempt.
type Handler func(context.Context, *Attempt) error

// Worker is one process's pools.
type Worker struct {
	Config
	// After times a shutdown. It is [time.After] outside tests.
	After func(time.Duration) <-chan time.Time
	// finished counts the hints that have been dealt with.
	finished   atomic.Uint64
	queueCount atomic.Int64
	// opening has a token for each kind that is looking for its consumer.
	opening    chan struct{}
	unused     unusedConsumers
	ackSamples chan string

	mu       sync.Mutex
	pools    map[string]*pool
	limiters map[string]*ratelimit.Limiter
	shift    *shift

	attemptsMu sync.Mutex
	attempts   map[*Attempt]struct{}
}

// shift is one call of Run. It ends in three steps, each with its context.
type shift struct {
	// taking ends first: no new work. Then handling, which ends the handlers'
	// contexts. Then recording: what is not recorded by then is left to its lease.
	taking, handling, recording context.Context
	queues                      map[string]*queue
	work                        sync.WaitGroup
}

// New returns a worker with no kinds.
func New(config Config) *Worker {
	return &Worker{
		Config: config, pools: make(map[string]*pool), limiters: make(map[string]*ratelimit.Limiter),
		attempts: make(map[*Attempt]struct{}), After: time.After,
		opening: make(chan struct{}, maxOpening), unused: unusedConsumers{turn: make(chan struct{}, 1)}, ackSamples: make(chan string, 1),
	}
}

// Handle adds a kind, also while the worker runs.
func (w *Worker) Handle(kind string, policy Policy) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.pools[kind] != nil {
		return fmt.Errorf("unless: kind %q already has a handler", kind)
	}
	if len(w.pools) >= maxKinds {
		return &action.InputError{Field: "kind", Problem: fmt.Sprintf("is one too many: a namespace can handle %d kinds", maxKinds)}
	}
	var own, shared *ratelimit.Limiter
	if policy.Interval != 0 {
		own = ratelimit.New(w.Namespace.Control, "rate.kind."+kind, w.Clock, policy.Interval)
	}
	if name := policy.SharedRate; name != "" {
		if w.limiters[name] == nil {
			w.limiters[name] = ratelimit.New(w.Namespace.Control, "rate.shared."+name, w.Clock, policy.SharedInterval)
		}
		if shared = w.limiters[name]; shared.Interval() != policy.SharedInterval {
			return &action.InputError{Field: "rate", Problem: "differs from that of another kind which shares its name"}
		}
	}
	p := &pool{worker: w, kind: kind, Policy: policy, limiter: ratelimit.NewGate(w.Clock, own, shared)}
	w.pools[kind] = p
	if w.shift != nil {
		w.open(p.queue(w.shift))
	}
	return nil
}

// Run works until the context ends, and then waits for the running handlers.
func (w *Worker) Run(ctx context.Context) error {
	if err := w.Namespace.CheckMayRun(ctx); err != nil && ctx.Err() == nil {
		return err
	}
	stopListening, err := w.Namespace.OnNudge(nudgeStop, w.lookAt)
	if err != nil {
		return err
	}
	defer stopListening()
	recording, stopRecording := context.WithCancel(context.WithoutCancel(ctx))
	defer stopRecording()
	handling, stopHandling := context.WithCancelCause(context.WithoutCancel(ctx))
	defer stopHandling(ErrShutdown)
	s := &shift{taking: ctx, handling: handling, recording: recording, queues: make(map[string]*queue)}

	w.mu.Lock()
	w.shift = s
	for _, cause := range hint.Causes() {
		w.open(w.upkeepQueue(s, cause.String()))
	}
	for _, p := range w.pools {
		w.open(p.queue(s))
	}
	w.mu.Unlock()
	s.work.Go(func() { w.keepAlive(ctx) })
	s.work.Go(func() { w.checkAcks(ctx) })
	s.work.Go(func() { w.watchIdle(ctx) })
	<-ctx.Done()
	w.mu.Lock()
	w.shift = nil
	w.mu.Unlock()

	idle := make(chan struct{})
	go func() {
		s.work.Wait()
		close(idle)
	}()
	for _, patience := range [...]time.Duration{w.Shutdown, lastWords} {
		select {
		case <-idle:
			return nil
		case <-w.After(patience):
			stopHandling(ErrShutdown)
		}
	}
	w.Namespace.Logger.WarnContext(ctx, "stopped with attempts unfinished; they run again when their leases lapse")
	return nil
}

func (w *Worker) open(q *queue) {
	s := w.shift
	s.queues[q.subject] = q
	w.queueCount.Store(int64(len(s.queues)))
	s.work.Go(func() { q.serve(s.taking, &s.work) })
}

func (w *Worker) upkeepQueue(s *shift, cause string) *queue {
	q := w.newQueue("queue "+cause, w.Namespace.UpkeepQueue(cause), upkeepConcurrency)
	q.consumer = func(ctx context.Context) (jetstream.Consumer, error) {
		return w.provideConsumer(ctx, cause, q.subject, nil)
	}
	q.process = func(t *ticket) {
		record, due, err := w.Store.ResolveHint(s.taking, t.hint, true)
		if due && err == nil {
			err = w.Store.Upkeep(s.taking, record)
		}
		t.settle(err)
	}
	return q
}

// AskToStop tells whoever runs a timeline's action to look at the log now, not at its next renewal.
func (w *Worker) AskToStop(kind, key string) { w.Namespace.Nudge(nudgeStop, []byte(kind+" "+key)) }

func (w *Worker) lookAt(nudge []byte) {
	kind, key, _ := strings.Cut(string(nudge), " ")
	w.attemptsMu.Lock()
	defer w.attemptsMu.Unlock()
	for a := range w.attempts {
		if a.pool.kind == kind && a.key == key {
			a.renewSoon()
		}
	}
}

func (w *Worker) track(a *Attempt) (untrack func()) {
	w.attemptsMu.Lock()
	defer w.attemptsMu.Unlock()
	w.attempts[a] = struct{}{}
	return func() {
		w.attemptsMu.Lock()
		defer w.attemptsMu.Unlock()
		delete(w.attempts, a)
	}
}

func (w *Worker) queues() []*queue {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.shift == nil {
		return nil
	}
	return slices.Collect(maps.Values(w.shift.queues))
}
