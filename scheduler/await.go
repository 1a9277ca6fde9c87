package scheduler

import (
	"context"
	"fmt"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/await"
	"github.com/unless/unless/internal/command"
	"github.com/unless/unless/internal/input"
)

// AwaitOption is an option of [Kind.Await].
type AwaitOption struct {
	takeOutput func(output []byte) error
	invalid    error
}

// Output has [Kind.Await] decode the action's output, which its handler left with [Job.SetOutput].
// If there is none, as after a cancel or a failure, it stores the zero value.
func Output[V any](into *V) AwaitOption {
	if into == nil {
		return AwaitOption{invalid: input.Refuse("output", "needs a pointer that is not nil")}
	}
	return AwaitOption{takeOutput: func(output []byte) error {
		var value V
		if len(output) > 0 {
			if err := command.DecodeWhole(output, &value); err != nil {
				return fmt.Errorf("unless: decode the output: %w", err)
			}
		}
		*into = value
		return nil
	}}
}

// Await returns an action once it is settled or parked. It waits for as long as the context lets it, and
// returns [ErrNotFound] if the action is not on record, or is erased first.
// With an empty id, it waits until the key has had an action and has nothing left to run, or for a series' next occurrence.
// If only the [Output] cannot be read, it returns both the action and the error.
func (k *Kind[T]) Await(ctx context.Context, key, id string, options ...AwaitOption) (final action.Action, err error) {
	for _, option := range options {
		if option.invalid != nil {
			return final, option.invalid
		}
	}
	waiter := k.scheduler.engine().Waiter(k.name, key, id)
	if err := waiter.Look(ctx); err != nil {
		return final, err
	}
	if id != "" && !waiter.Found() {
		return final, ErrNotFound
	}
	if err := waiter.Wait(ctx); err != nil {
		return final, err
	}
	return waiter.Action(ctx), giveOutput(ctx, waiter, options)
}

func giveOutput(ctx context.Context, waiter *await.Waiter, options []AwaitOption) error {
	for _, option := range options {
		if option.takeOutput == nil {
			continue
		}
		output, err := waiter.Output(ctx)
		if err != nil {
			return err
		}
		if err := option.takeOutput(output); err != nil {
			return err
		}
	}
	return nil
}
