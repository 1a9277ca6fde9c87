package dispatch

import (
	"context"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/health"
)

// idlePullSpacing is the least time between the pulls of a process's idle queues, on average.
// Up to 50 queues therefore pull as often when idle as when busy.
const idlePullSpacing = 40 * time.Millisecond

// idlePullLife is how long a pull stays open after one that brought nothing.
func (w *Worker) idlePullLife() time.Duration {
	return max(pullLife, time.Duration(len(w.queues()))*idlePullSpacing)
}

// watchIdle ends the long pulls of queues that have hints waiting, since a pull can be lost with its server.
// One request thus does for all idle queues what short pulls would do for each.
func (w *Worker) watchIdle(ctx context.Context) {
	report := func(err error) { w.Namespace.Health.Report(ctx, health.Queue, "the idle queues", err) }
	defer report(nil)
	var before map[string]uint64
	for failures := 0; retry.Pause(ctx, pullLife/2) == nil; {
		if w.idlePullLife() == pullLife {
			continue
		}
		brief, cancel := context.WithTimeout(ctx, retry.Patience)
		info, err := w.Ready.Info(brief, jetstream.WithSubjectFilter(">"))
		cancel()
		if err != nil {
			if failures++; failures >= failuresToReport && ctx.Err() == nil {
				report(err)
			}
			continue
		}
		report(nil)
		for _, q := range w.queues() {
			// A hint that is seen only once is most likely on its way to the open pull.
			waiting := info.State.Subjects[q.subject] > 0 && before[q.subject] > 0
			q.hintsWaiting.Store(waiting)
			if end := q.endLongPull.Load(); waiting && end != nil {
				(*end)()
			}
		}
		failures, before = 0, info.State.Subjects
	}
}
