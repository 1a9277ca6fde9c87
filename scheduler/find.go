package scheduler

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"

	"github.com/unless/unless/internal/history"

	"github.com/unless/unless/action"
	"github.com/unless/unless/eventstore"
	"github.com/unless/unless/internal/command"
	"github.com/unless/unless/internal/engine"
	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/input"
	"github.com/unless/unless/internal/rules"
)

// maxPageBytes ends a page early, so that large payloads cannot fill the caller's memory.
const maxPageBytes = 16 << 20

// Query chooses a page of [Scheduler.List].
type Query struct {
	Selector
	// States limits the list to actions in these states. Empty means all states.
	States []action.State
	// Limit is the size of a page: 100 by default, and up to 1,000.
	Limit int
	// Cursor is the NextCursor of the previous page, or empty for the first.
	Cursor string
}

// ListedAction is an action with its payload, as [Scheduler.List] returns it.
type ListedAction struct {
	action.Action
	// Payload is the JSON that a handler would get.
	Payload json.RawMessage
	// Encrypted says that Payload is left out, because this process cannot decode it.
	Encrypted bool
}

// Page is a part of a list of actions.
type Page struct {
	// Actions may be short, or even empty, on a page that is not the last.
	Actions []ListedAction
	// NextCursor is empty on the last page.
	NextCursor string
}

// List lists the remembered actions that have a tag or a tenant, in no particular order.
// It needs only the broker. An action that exists from the first page to the last is not
// missed, but one whose payload is changed or moved meanwhile may be listed twice.
func (s *Scheduler) List(ctx context.Context, query Query) (page Page, err error) {
	ctx, cancel := engine.WithDeadline(ctx)
	defer cancel()
	e := s.engine()
	label, selectErr := rules.Select(query.Tenant, query.tags(), query.Kind)
	from, err := e.Finder.ParseCursor(query.Cursor)
	if err = cmp.Or(selectErr, err, checkPage(query.Kind, query.Limit), checkStates(query.States)); err != nil {
		return page, err
	}
	size := 0
	next, err := e.Finder.Actions(ctx, label, query.Kind, from, func(last eventlog.Record, a action.Action) (bool, error) {
		if len(query.States) > 0 && !slices.Contains(query.States, a.State) {
			return true, nil
		}
		if len(page.Actions) == cmp.Or(query.Limit, defaultPageSize) || size >= maxPageBytes {
			return false, nil
		}
		a = e.Log.Coder.DecodeAction(ctx, a)
		payload, err := currentPayload(ctx, e, last, a.ID)
		switch {
		case errors.Is(err, ErrNotFound): // It has just been erased.
		case errors.Is(err, eventstore.ErrEncrypted):
			page.Actions = append(page.Actions, ListedAction{Action: a, Encrypted: true})
		case err != nil:
			return false, err
		default:
			page.Actions, size = append(page.Actions, ListedAction{Action: a, Payload: payload}), size+len(payload)
		}
		return true, nil
	})
	if err != nil {
		return Page{}, describe("list the actions", err)
	}
	if next != nil {
		page.NextCursor = next.String()
	}
	return page, nil
}

func checkStates(states []action.State) error {
	for _, state := range states {
		if !slices.Contains(action.States(), state) {
			return input.Refuse("state", "must be one of %v, not %.32q", action.States(), state)
		}
	}
	return nil
}

// Get returns a remembered action with its payload, or [ErrNotFound]. If the payload cannot be decoded,
// for example because the encryption key is missing, it returns both the action and the error.
func (k *Kind[T]) Get(ctx context.Context, key, id string) (found action.Action, payload T, err error) {
	found, data, err := k.get(ctx, key, id)
	if err == nil {
		err = describe("get an action", command.DecodePayload(data, &payload))
	}
	return found, payload, err
}

// get returns a remembered action with the JSON of its payload.
func (k *Kind[T]) get(ctx context.Context, key, id string) (found action.Action, data []byte, err error) {
	ctx, cancel := engine.WithDeadline(ctx)
	defer cancel()
	if err := input.ValidateID(id); err != nil {
		return found, nil, err
	}
	e := k.scheduler.engine()
	last, err := e.Log.Last(ctx, k.name, key)
	if err != nil {
		return found, nil, err
	}
	found, remembered := last.Timeline.Action(id)
	if !remembered {
		return found, nil, ErrNotFound
	}
	found = e.Log.Coder.DecodeAction(ctx, found)
	data, err = currentPayload(ctx, e, last, id)
	if errors.Is(err, ErrNotFound) {
		return action.Action{}, nil, err
	}
	return found, data, err
}

func currentPayload(ctx context.Context, e *engine.Engine, last eventlog.Record, id string) ([]byte, error) {
	stored, err := history.CurrentPayload(ctx, e.Log, last, id)
	if err != nil {
		return nil, err
	}
	return e.DecodePayload(ctx, last.Timeline.Kind, last.Timeline.Key, stored)
}
