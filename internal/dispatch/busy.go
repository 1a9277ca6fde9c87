package dispatch

import (
	"context"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/attempt"
	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/dispatch/dispatcher"
	"github.com/unless/unless/internal/dispatch/due"
	"github.com/unless/unless/internal/timers/hint"
)

// nudgeBusy has the name of a kind whose stored time has changed.
const nudgeBusy = "busy"

// onBusy holds back the kind or the tenant, as a handler has asked.
func (w *Worker) onBusy(ctx context.Context, a action.Action, snooze *attempt.SnoozeError) {
	if snooze.For <= 0 {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), retry.Patience)
	defer cancel()
	kind, until := a.Kind, w.Clock.Now().Add(min(snooze.For, due.LongestBusy))
	var err error
	if snooze.Holds == attempt.HoldKind {
		err = w.setBusy(ctx, kind, until)
	} else {
		err = w.makeTenantWait(ctx, kind, hint.TenantOf(a.Tenant), until)
	}
	if err != nil {
		w.Namespace.Logger.WarnContext(ctx, "other processes may not learn that a service is busy", "kind", kind, "error", err)
	}
}

// makeTenantWait tells the dispatcher by the same way as the end of the attempt will go, which would give the tenant its next turn.
// A worker that pulls may finish through any process.
func (w *Worker) makeTenantWait(ctx context.Context, kind string, tenant hint.Tenant, until time.Time) error {
	if q := w.queueOf(kind); q != nil && q.callers == nil {
		q.lane.TellWait(tenant, until)
	} else {
		dispatcher.TellWait(w.due, kind, tenant, until)
	}
	return w.due.PutBusy(ctx, kind, tenant, w.Clock.Now(), until)
}

func (w *Worker) setBusy(ctx context.Context, kind string, until time.Time) error {
	changed, err := w.admission.SetBusy(ctx, kind, until)
	if changed {
		w.Namespace.Nudge(nudgeBusy, []byte(kind))
	}
	return err
}
