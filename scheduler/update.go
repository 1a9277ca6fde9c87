package scheduler

import (
	"context"

	"github.com/unless/unless/internal/command"
	"github.com/unless/unless/internal/input"
)

// Update changes the payload of an action that has not started, even if it is overdue. With several, it needs an [ID].
// On a series it changes the next occurrence alone.
//
// The function edits the present payload. It is run again, on the newer payload, if another write came in between, so it should
// do nothing else. If it returns an error, nothing changes and Update returns that error.
// What it leaves alone stays as it is stored, also the fields that T lacks.
// Each item of a list keeps its own such fields. Items are told apart by their values and places, so one that
// is overwritten in place counts as changed. An edit that leaves it unclear which item is which is refused.
//
// The outcome is [action.Updated], after which no handler sees the old payload; [action.TooLate] if the action
// has started or was missed; or [action.NotFound] if there is none or it was cancelled.
// With [IfVersion], the function is not run again, and the outcome may be [action.Conflict].
func (k *Kind[T]) Update(ctx context.Context, key string, edit func(payload *T) error, options ...ChangeOption) (Result, error) {
	if edit == nil {
		return Result{}, input.Refuse("edit", "is nil")
	}
	c := command.With(command.Command{Operation: command.Update, Kind: k.name, Key: key}, options)
	decision, err := k.scheduler.engine().Edit(ctx, c, func(stored []byte) ([]byte, error) {
		return command.EditPayload(stored, edit)
	})
	return Result{Outcome: decision.Outcome, Action: decision.Action()}, publicError(err)
}
