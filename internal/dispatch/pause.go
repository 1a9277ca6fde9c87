package dispatch

import (
	"context"
	"fmt"
	"time"

	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/eventlog"
)

// nudgeResumed has the name of a kind whose pause has ended.
const nudgeResumed = "resumed"

// SetPaused stops or resumes the starting of a kind's actions, in every process.
func (w *Worker) SetPaused(ctx context.Context, kind string, paused bool) error {
	err := w.admission.SetPaused(ctx, kind, paused)
	if err == nil && !paused {
		w.Namespace.Nudge(nudgeResumed, []byte(kind))
		// The actions with no tenant have no other name by which their wait could be ended.
		err = w.EndWaits(ctx, kind, "")
	}
	if retry.Full(err) {
		return fmt.Errorf("%w: %w", eventlog.ErrStorageFull, err)
	}
	return err
}

// Paused reports whether a kind is paused.
func (w *Worker) Paused(ctx context.Context, kind string) (bool, error) {
	return w.Namespace.Paused(ctx, kind)
}

// lookForResume reads whether a kind that is paused or busy may go on. An error only means another look later.
func (q *queue) lookForResume(ctx context.Context) {
	if q.gate.IsBusy() {
		brief, cancel := context.WithTimeout(ctx, retry.Patience)
		defer cancel()
		_ = q.worker.admission.LoadBusy(brief, q.kind.name)
	}
	if q.paused.Load() && q.gate.CheckPauseNow(ctx) == nil {
		q.paused.Store(false)
		q.lane.Changed()
	}
}

// watchResumes makes up for nudges that were lost, or that came just before a queue met its pause.
func (w *Worker) watchResumes(ctx context.Context) {
	for retry.Pause(ctx, time.Second) == nil {
		for _, q := range w.queues() {
			q.lookForResume(ctx)
		}
	}
}
