package scheduler

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/request"
	"github.com/unless/unless/internal/rules"
	"github.com/unless/unless/internal/store"
)

// Kind is a named type of action, whose payload is a T stored as JSON. With
// [encoding/json.RawMessage] for T, payloads are handed over byte for byte.
type Kind[T any] struct {
	scheduler *Scheduler
	name      string
	scheduleDefaults
}

// scheduleDefaults is an alias, so that the embedded field is not exported.
type scheduleDefaults = request.Defaults

// Define returns the kind with this name: 1 to 64 letters, digits, '_' or '-'.
// The name is stored with every action, so keep it for good. Define touches
// neither the broker nor the scheduler, and may be called any number of times.
func Define[T any](s *Scheduler, name string, defaults ...DefaultOption) (*Kind[T], error) {
	if s == nil {
		return nil, rules.Refuse("scheduler", "is nil")
	}
	checked, err := request.NewDefaults(name, defaults, s.Now())
	if err != nil {
		return nil, err
	}
	return &Kind[T]{scheduler: s, name: name, scheduleDefaults: checked}, nil
}

// Name returns the kind's name.
func (k *Kind[T]) Name() string { return k.name }

// Scheduler returns the scheduler that the kind was defined on.
func (k *Kind[T]) Scheduler() *Scheduler { return k.scheduler }

// Timeline is what is on record for one key.
type Timeline struct {
	// Actions has the remembered actions, in the order of their arrival.
	Actions []action.Action
	// Events is the history, oldest first, as far back as the retention and the last 10,000 commands.
	Events []action.Event
}

// Timeline reads a key's actions and history. Both are empty for an unknown key.
func (k *Kind[T]) Timeline(ctx context.Context, key string) (Timeline, error) {
	ctx, cancel := withDeadline(ctx)
	defer cancel()
	history, err := k.scheduler.store.History(ctx, k.name, key)
	if err != nil || len(history) == 0 {
		return Timeline{}, err
	}
	timeline := Timeline{Actions: history[len(history)-1].Timeline.Actions()}
	for _, record := range history {
		timeline.Events = append(timeline.Events, record.Events...)
	}
	return timeline, nil
}

// Await returns an action once it is settled or parked. It waits for as long as
// the context lets it, and returns [ErrNotFound] if the action is not on record.
func (k *Kind[T]) Await(ctx context.Context, key, id string) (final action.Action, err error) {
	if id == "" {
		return final, rules.Refuse("id", "is needed, to know which action to wait for")
	}
	err = k.scheduler.store.Watch(ctx, k.name, key, func(last store.Record) (done bool, err error) {
		var remembered bool
		if final, remembered = last.Timeline.Action(id); !remembered {
			final, err = k.recall(ctx, key, id)
		}
		return !final.State.Live(), err
	})
	if err != nil {
		return action.Action{}, err
	}
	return final, nil
}

// recall finds an action that a busy key has already pushed out of its memory.
func (k *Kind[T]) recall(ctx context.Context, key, id string) (action.Action, error) {
	history, err := k.scheduler.store.History(ctx, k.name, key)
	if err != nil {
		return action.Action{}, err
	}
	for i, record := range slices.Backward(history) {
		found, ok := record.Timeline.Action(id)
		if !ok {
			continue
		}
		if found.State.Settled() || i+1 == len(history) {
			return found, nil
		}
		// The write that forgot it also settled it, so only that write's events say how.
		for _, event := range history[i+1].Events {
			if state, _ := found.State.After(event.Type); state.Settled() && event.ActionID == id {
				found.State, found.SettledAt, found.NextAt = state, event.At, time.Time{}
				found.LastError = cmp.Or(event.Error, found.LastError)
				return found, nil
			}
		}
		break
	}
	return action.Action{}, ErrNotFound
}

// Pause stops every process from starting this kind's actions, within a fraction
// of a second, until [Kind.Resume]. Running handlers finish, commands work as
// usual, and an action can still be missed.
func (k *Kind[T]) Pause(ctx context.Context) error { return k.setPaused(ctx, "pause", true) }

// Resume ends a pause. What fell due meanwhile runs now.
func (k *Kind[T]) Resume(ctx context.Context) error { return k.setPaused(ctx, "resume", false) }

// Paused reports whether the kind is paused.
func (k *Kind[T]) Paused(ctx context.Context) (bool, error) {
	ctx, cancel := withDeadline(ctx)
	defer cancel()
	paused, err := k.scheduler.worker.Paused(ctx, k.name)
	return paused, describe("look for a pause", err)
}

func (k *Kind[T]) setPaused(ctx context.Context, doing string, paused bool) error {
	ctx, cancel := withDeadline(ctx)
	defer cancel()
	return describe(doing, k.scheduler.worker.SetPaused(ctx, k.name, paused))
}
