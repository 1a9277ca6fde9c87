package engine

import (
	"context"
	"errors"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/command"
	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/history"
	"github.com/unless/unless/internal/rules"
)

var errEditConflict = errors.New("unless: nothing was updated, as other writes kept changing the action")

// editFunc makes a new payload from the present one.
type editFunc = func(payload []byte) ([]byte, error)

// Edit gives an update whose payload is made from the present one. Unless the command has
// a condition of its own, it does so again for as long as another write changes the action first.
func (e *Engine) Edit(ctx context.Context, c command.Command, edit editFunc) (rules.Decision, error) {
	ctx, cancel := e.commandContext(ctx)
	defer cancel()
	if _, err := c.Check(e.Now()); err != nil {
		return rules.Decision{}, err
	}
	for backoff := (retry.Backoff{}); ; {
		update, err := e.readAndEdit(ctx, c, edit)
		if err != nil {
			return rules.Decision{}, err
		}
		decision, err := e.Execute(ctx, update)
		if decision.Outcome != action.Conflict {
			return decision, err
		}
		// If the action has the caller's version after all, the read was behind.
		if c.IfVersion != nil && decision.Action().Version != *c.IfVersion {
			return decision, nil
		}
		if backoff.Wait(ctx) != nil {
			return rules.Decision{}, errors.Join(errEditConflict, ctx.Err())
		}
	}
}

// readAndEdit returns the update of the action as it is now. With nothing to edit, it returns
// one that cannot succeed. That is still given, since only a write shows that the read was current.
func (e *Engine) readAndEdit(ctx context.Context, c command.Command, edit editFunc) (command.Command, error) {
	futile := c
	futile.Payload, futile.NothingToEdit = nil, true
	last, err := e.Log.Last(ctx, c.Kind, c.Key)
	if err != nil {
		return c, err
	}
	waiting, ok := last.Timeline.Waiting(c.ID, c.Tenant)
	if !ok || c.IfVersion != nil && *c.IfVersion != waiting.Version {
		return futile, nil
	}
	payload, err := history.PlainCurrentPayload(ctx, e.Log, last, waiting.ID)
	if errors.Is(err, eventlog.ErrNotFound) {
		return futile, nil
	}
	if err != nil {
		return c, err
	}
	c.IfVersion = &waiting.Version
	c.Payload, err = edit(payload)
	return c, err
}

// update gives an update. If an earlier sending of it has changed the action, that is the answer.
func (e *Engine) update(ctx context.Context, kind, key string, update rules.Update) (rules.Decision, error) {
	last, decision, err := e.Log.Execute(ctx, kind, key, update)
	if err != nil || decision.Outcome == action.Updated || update.RequestID == "" {
		return decision, err
	}
	id, err := history.UpdatedBy(ctx, e.Log, last, update)
	if err != nil || id == "" {
		return decision, err
	}
	decision.Outcome, decision.Answers = action.Updated, nil
	if a, ok := last.Timeline.Action(id); ok && !rules.OtherTenants(update.Tenant, a.Tenant) {
		decision.Answers = []rules.Answer{{Outcome: action.Updated, Action: a}}
	}
	return decision, nil
}
