package dispatch

import (
	"context"
	"sync"
	"time"

	"github.com/unless/unless/internal/attempt"
	"github.com/unless/unless/internal/broker"
	"github.com/unless/unless/internal/dispatch/admission"
	"github.com/unless/unless/internal/dispatch/dispatcher"
	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/timers/hint"
)

const (
	upkeepConcurrency = 16
	// shutdownGrace is how long handlers get to return, and be recorded, once their contexts have ended.
	shutdownGrace = 3 * time.Second
)

// run is one call of [Worker.Run]. It ends in three steps, each with its context. When taking ends, no new
// work starts. When handling ends, so do the handlers' contexts. When recording ends, an attempt whose result
// is not written is left to its lease. Claims go on until handling ends: one that was cut short might still
// be stored, and would then use up an attempt that no one runs.
type run struct {
	taking, handling, recording context.Context
	queues                      []*queue
	byKind                      map[string]*queue
	client                      *dispatcher.Client
	// handOff reaches the goroutines that wait for a grant to serve.
	handOff chan func()
	putBack *putBack
	work    sync.WaitGroup
}

// Run works until the context ends, and then waits for the running handlers.
func (w *Worker) Run(ctx context.Context) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	failures := make(chan error, 2)
	fail := func(err error) {
		if err != nil {
			failures <- err
			stop()
		}
	}
	if err := w.Namespace.CheckMayRun(ctx); err != nil && ctx.Err() == nil {
		return err
	}
	for topic, heard := range map[string]func([]byte){
		eventlog.NudgeStop: w.onAskedToStop,
		nudgeResumed: func(kind []byte) {
			if q := w.queueOf(string(kind)); q != nil {
				q.lookForResume(ctx)
			}
		},
		broker.NudgeRollCall: func([]byte) { w.Namespace.Roster.Answer() },
		nudgeBusy: func(kind []byte) {
			// This waits for the broker, but holds up only other nudges of its own topic.
			if w.queueOf(string(kind)) != nil {
				_ = w.admission.LoadBusy(ctx, string(kind))
			}
		},
	} {
		stopListening, err := w.Namespace.OnNudge(topic, heard)
		if err != nil {
			return err
		}
		defer stopListening()
	}
	recording, stopRecording := context.WithCancel(context.WithoutCancel(ctx))
	defer stopRecording()
	handling, stopHandling := context.WithCancelCause(context.WithoutCancel(ctx))
	defer stopHandling(attempt.ErrShutdown)
	r := &run{taking: ctx, handling: handling, recording: recording, byKind: map[string]*queue{}, handOff: make(chan func())}
	r.client = dispatcher.NewClient(w.due, w.Clock)
	r.putBack = newPutBack(w)

	w.mu.Lock()
	w.run = r
	clear(w.retired)
	for _, cause := range hint.Causes() {
		w.serve(cause.Queue(), &queue{gate: admission.Slots(upkeepConcurrency)})
	}
	for _, k := range w.kinds {
		w.serveKind(k)
	}
	select {
	case <-w.started:
	default:
		close(w.started)
	}
	w.mu.Unlock()
	r.work.Go(func() { r.putBack.run(ctx) })
	r.work.Go(func() { w.watchResumes(ctx) })
	// The dispatcher lasts as long as the client, so that it hears of the last handlers' ends and leaves no place taken.
	dispatching, stopDispatching := context.WithCancel(recording)
	defer stopDispatching()
	r.work.Go(func() { fail(w.dispatcher(r.client).Run(dispatching)) })
	r.work.Go(func() {
		defer stopDispatching()
		fail(r.client.Run(ctx, recording))
	})
	<-ctx.Done()
	w.mu.Lock()
	w.run = nil
	w.mu.Unlock()
	w.awaitWork(ctx, r, func() { stopHandling(attempt.ErrShutdown) })
	select {
	case err := <-failures:
		return err
	default:
		return nil
	}
}

func (w *Worker) dispatcher(local *dispatcher.Client) dispatcher.Dispatcher {
	return dispatcher.Dispatcher{
		Stream: w.due, Clock: w.Clock, Control: w.Control, Shards: w.Store.Shards(), LeaseUntil: w.Store.LeaseUntil, Local: local,
	}
}

// awaitWork waits for the handlers, then ends their contexts and waits a little more.
func (w *Worker) awaitWork(ctx context.Context, r *run, stopHandling func()) {
	idle := make(chan struct{})
	go func() {
		r.work.Wait()
		close(idle)
	}()
	for _, patience := range [...]time.Duration{w.Shutdown, shutdownGrace} {
		select {
		case <-idle:
			return
		case <-w.After(patience):
			stopHandling()
		}
	}
	w.Namespace.Logger.WarnContext(ctx, "stopped with attempts unfinished; they run again when their leases lapse")
}

func (w *Worker) serveKind(k *kind) {
	q := &queue{kind: *k}
	w.equip(q)
	w.run.byKind[k.name] = q
	w.serve(k.name, q)
}

// serve adds a queue to the present run. The worker's lock is held.
func (w *Worker) serve(name string, q *queue) {
	q.worker, q.run = w, w.run
	q.taking, q.stopTaking = context.WithCancel(w.run.taking)
	w.run.queues = append(w.run.queues, q)
	if q.lane != nil {
		q.lane.Reopen(q.kind.fleet, q)
		return
	}
	q.lane = w.run.client.NewLane(name, q.kind.fleet, q)
	q.lane.Open()
}

func (w *Worker) queues() []*queue {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.run == nil {
		return nil
	}
	return w.run.queues // It is only appended to or copied, so this view stays as it is.
}

// queueOf returns nil unless this process is taking the kind's work.
func (w *Worker) queueOf(kind string) *queue {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.run == nil {
		return nil
	}
	return w.run.byKind[kind]
}
