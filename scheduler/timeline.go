package scheduler

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/unless/unless/internal/history"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/engine"
	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/input"
	"github.com/unless/unless/internal/rules"
)

// Timeline is what is on record for one key.
type Timeline struct {
	// Actions has the remembered actions, in the order of their arrival.
	Actions []action.Action
	// Events is the history, oldest first, as far back as the retention and the last 10,000 commands.
	Events []action.Event
	// Series is zero if the key has none.
	Series action.Series
	// Skips has the instants at which no occurrence is to run, in order. Some may have passed.
	Skips []time.Time
}

// Timeline reads a key's actions and history. Both are empty for an unknown key.
func (k *Kind[T]) Timeline(ctx context.Context, key string) (Timeline, error) {
	ctx, cancel := engine.WithDeadline(ctx)
	defer cancel()
	records, err := history.Records(ctx, k.scheduler.engine().Log, k.name, key)
	if err != nil || len(records) == 0 {
		return Timeline{}, err
	}
	state := records[len(records)-1].Timeline
	texts := k.scheduler.engine().Log.Coder.Texts(k.name, key)
	timeline := Timeline{Actions: texts.Actions(ctx, state.Actions()), Series: state.SeriesView(), Skips: state.Skips}
	for _, record := range records {
		timeline.Events = append(timeline.Events, texts.Events(ctx, record.Events)...)
	}
	return timeline, nil
}

// Await returns an action once it is settled or parked. It waits for as long as
// the context lets it, and returns [ErrNotFound] if the action is not on record.
func (k *Kind[T]) Await(ctx context.Context, key, id string) (final action.Action, err error) {
	if id == "" {
		return final, input.Refuse("id", "is needed, to know which action to wait for")
	}
	if err := input.ValidateID(id); err != nil {
		return final, err
	}
	err = history.Watch(ctx, k.scheduler.engine().Log, k.name, key, func(last eventlog.Record) (done bool, err error) {
		var remembered bool
		final, remembered = last.Timeline.Action(id)
		if !remembered {
			final, err = k.recall(ctx, key, id)
		}
		return !final.State.Live(), err
	})
	if err != nil {
		return action.Action{}, err
	}
	return k.scheduler.engine().Log.Coder.DecodeAction(ctx, final), nil
}

// recall finds an action that a busy key has already pushed out of its memory.
func (k *Kind[T]) recall(ctx context.Context, key, id string) (action.Action, error) {
	records, err := history.Records(ctx, k.scheduler.engine().Log, k.name, key)
	if err != nil {
		return action.Action{}, err
	}
	for i, record := range slices.Backward(records) {
		found, ok := record.Timeline.Action(id)
		if !ok {
			continue
		}
		if found.State.Settled() || i+1 == len(records) {
			return found, nil
		}
		// The write that forgot it also settled it, so only that write's events say how.
		for _, event := range records[i+1].Events {
			if state, _ := found.State.Next(event.Type); state.Settled() && event.ActionID == id {
				found.State, found.SettledAt, found.NextAt = state, event.At, time.Time{}
				found.SnoozedSince, found.SnoozeCause = time.Time{}, ""
				if rules.Ending(event.Reason) != rules.EndSnooze {
					found.LastError = cmp.Or(event.Error, found.LastError)
				}
				return found, nil
			}
		}
		break
	}
	return action.Action{}, ErrNotFound
}
