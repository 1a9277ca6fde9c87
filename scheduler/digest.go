package scheduler

import (
	"context"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/attempt"
	"github.com/unless/unless/internal/command"
	"github.com/unless/unless/internal/input"
)

// ItemID names an item of a digest, in 1 to 128 bytes of text. A schedule with [action.ModeDigest] needs it,
// and adds or replaces that item. [Kind.Cancel] withdraws that item alone. Other commands refuse it.
func ItemID(id string) StampOption {
	return setter{func(c *command.Command) { c.Item, c.HasItem = id, true }}
}

// MaxItems makes a digest due at once when it has n items, of which there may be 256. The next item opens another.
// It needs [action.ModeDigest]. Zero means the default, which is 100.
func MaxItems(n int) KindOption {
	return setter{func(c *command.Command) { c.MaxItems = n }}
}

// HandleDigest is [Kind.Handle] for a kind with [action.ModeDigest]. The job has the payloads of the items,
// in the order of their stamps. An action in another mode comes as a list of one.
func (k *Kind[T]) HandleDigest(handler Handler[[]T], options ...HandleOption) error {
	return k.handle(withItems(handler), nil, options)
}

// HandleDigestWithUndo is [Kind.HandleDigest] with an undo, as in [Kind.HandleWithUndo].
// The undo is of the whole digest, so a cancel of one item does not ask for it.
func (k *Kind[T]) HandleDigestWithUndo(handler, undo Handler[[]T], options ...HandleOption) error {
	if undo == nil {
		return input.Refuse("undo", "is nil")
	}
	return k.handle(withItems(handler), withItems(undo), options)
}

func withItems[T any](h Handler[[]T]) attempt.Handler {
	if h == nil {
		return nil
	}
	return func(ctx context.Context, running *attempt.Running) (err error) {
		job := newJob[[]T](running)
		if job.Payload, err = command.DecodeItems[T](running.Payload, running.Action.Items > 0); err != nil {
			return err
		}
		return h(ctx, job)
	}
}

// GetDigest is [Kind.Get] for a digest. It returns the payloads as [Kind.HandleDigest] would.
func (k *Kind[T]) GetDigest(ctx context.Context, key, id string) (action.Action, []T, error) {
	found, data, err := k.get(ctx, key, id)
	if err != nil {
		return found, nil, err
	}
	items, err := command.DecodeItems[T](data, found.Items > 0)
	return found, items, describe("get a digest", err)
}
