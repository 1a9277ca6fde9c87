package dispatch

import (
	"context"
	"sync"
	"time"

	"github.com/unless/unless/internal/attempt"
	"github.com/unless/unless/internal/broker"
	"github.com/unless/unless/internal/dispatch/admission"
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
	work                        sync.WaitGroup
}

// Run works until the context ends, and then waits for the running handlers.
func (w *Worker) Run(ctx context.Context) error {
	if err := w.Namespace.CheckMayRun(ctx); err != nil && ctx.Err() == nil {
		return err
	}
	for topic, heard := range map[string]func([]byte){
		eventlog.NudgeStop:   w.onAskedToStop,
		broker.NudgeTenants:  w.onTenants,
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
	r := &run{taking: ctx, handling: handling, recording: recording, byKind: map[string]*queue{}}

	w.mu.Lock()
	w.run = r
	for _, cause := range hint.Causes() {
		name := cause.String()
		w.serve(&queue{name: "queue " + name, subject: w.Namespace.UpkeepQueue(name), consumer: name, gate: admission.Slots(upkeepConcurrency)})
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
	r.work.Go(func() { w.keepAlive(ctx) })
	r.work.Go(func() { w.checkAcks(ctx) })
	r.work.Go(func() { w.watchIdle(ctx) })
	r.work.Go(func() { w.watchNudged(ctx) })
	<-ctx.Done()
	w.mu.Lock()
	w.run = nil
	w.mu.Unlock()

	idle := make(chan struct{})
	go func() {
		r.work.Wait()
		close(idle)
	}()
	for _, patience := range [...]time.Duration{w.Shutdown, shutdownGrace} {
		select {
		case <-idle:
			return nil
		case <-w.After(patience):
			stopHandling(attempt.ErrShutdown)
		}
	}
	w.Namespace.Logger.WarnContext(ctx, "stopped with attempts unfinished; they run again when their leases lapse")
	return nil
}

func (w *Worker) serveKind(k *kind) {
	q := &queue{name: "kind " + k.name, subject: w.Namespace.RunQueue(k.name), consumer: broker.KindConsumer(k.name), kind: *k, gate: k.limits.Open()}
	if k.pulled {
		q.gate, q.callers = k.limits.OpenClosed(), &callers{resize: q.resize, lease: w.Lease, arrived: make(chan struct{})}
	}
	w.serve(q)
}

func (w *Worker) queues() []*queue {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.run == nil {
		return nil
	}
	return w.run.queues // It is only appended to, so this view stays as it is.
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
