package scheduler

import (
	"context"

	"github.com/unless/unless/internal/engine"
)

// Pause stops every process from starting this kind's actions, within a fraction
// of a second, until [Kind.Resume]. Running handlers finish, commands work as
// usual, and an action can still be missed.
func (k *Kind[T]) Pause(ctx context.Context) error { return k.setPaused(ctx, "pause", true) }

// Resume ends a pause, and a hold that [KindBusy] has asked for, or [TenantBusy] for actions with no tenant.
// What fell due meanwhile runs now.
func (k *Kind[T]) Resume(ctx context.Context) error { return k.setPaused(ctx, "resume", false) }

// Paused reports whether the kind is paused.
func (k *Kind[T]) Paused(ctx context.Context) (bool, error) {
	ctx, cancel := engine.WithDeadline(ctx)
	defer cancel()
	paused, err := k.scheduler.engine().Worker.Paused(ctx, k.name)
	return paused, describe("look for a pause", err)
}

func (k *Kind[T]) setPaused(ctx context.Context, doing string, paused bool) error {
	ctx, cancel := engine.WithDeadline(ctx)
	defer cancel()
	return describe(doing, k.scheduler.engine().Worker.SetPaused(ctx, k.name, paused))
}
