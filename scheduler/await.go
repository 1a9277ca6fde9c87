package scheduler

import (
	"context"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/input"
)

// Await returns an action once it is settled or parked. It waits for as long as
// the context lets it, and returns [ErrNotFound] if the action is not on record, or is erased first.
func (k *Kind[T]) Await(ctx context.Context, key, id string) (final action.Action, err error) {
	if id == "" {
		return final, input.Refuse("id", "is needed, to know which action to wait for")
	}
	waiter := k.scheduler.engine().Waiter(k.name, key, id)
	if err := waiter.Look(ctx); err != nil {
		return final, err
	}
	if !waiter.Found() {
		return final, ErrNotFound
	}
	if err := waiter.Wait(ctx); err != nil {
		return final, err
	}
	return waiter.Action(ctx), nil
}
