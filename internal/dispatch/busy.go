package dispatch

import (
	"context"
	"errors"
	"time"

	"github.com/unless/unless/internal/attempt"
	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/timers/hint"
)

const (
	// nudgeBusy has the name of a kind whose stored time has changed.
	nudgeBusy = "busy"
	// longestBusy keeps one wrong answer of a service from holding back all other actions for good.
	longestBusy = 24 * time.Hour
)

// onBusy holds back the kind or the tenant, as a handler has asked. It runs before the attempt ends and frees its slot.
func (w *Worker) onBusy(ctx context.Context, a *attempt.Running, snooze *attempt.SnoozeError) {
	if snooze.For <= 0 {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), retry.Patience)
	defer cancel()
	kind, until := a.Action.Kind, w.Clock.Now().Add(min(snooze.For, longestBusy))
	var err error
	if snooze.Holds == attempt.HoldKind {
		err = w.setBusy(ctx, kind, until)
	} else if q := w.queueOf(kind); q != nil {
		err = q.goFair().Hold(ctx, hint.TenantOf(a.Action.Tenant), until)
		q.announce()
	}
	if err != nil {
		w.Namespace.Logger.WarnContext(ctx, "other processes may not learn that a service is busy", "kind", kind, "error", err)
	}
}

// watchingForBusy wraps a handler, which may be nil.
func (w *Worker) watchingForBusy(handler attempt.Handler) attempt.Handler {
	if handler == nil {
		return nil
	}
	return func(ctx context.Context, a *attempt.Running) error {
		err := handler(ctx, a)
		if snooze, ok := errors.AsType[*attempt.SnoozeError](err); ok && snooze.Holds != attempt.HoldAction {
			w.onBusy(ctx, a, snooze)
		}
		return err
	}
}

func (w *Worker) setBusy(ctx context.Context, kind string, until time.Time) error {
	changed, err := w.admission.SetBusy(ctx, kind, until)
	if changed {
		w.Namespace.Nudge(nudgeBusy, []byte(kind))
	}
	return err
}
