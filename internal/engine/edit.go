package engine

import (
	"context"
	"errors"

	"github.com/unless/unless/internal/history"

	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/command"
	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/rules"
)

var errEditConflict = errors.New("unless: nothing was updated, as other writes kept changing the payload")

// Edit gives an update whose payload is made from the present one. It does so again for as long as another write changes that first.
func (e *Engine) Edit(ctx context.Context, c command.Command, edit func(payload []byte) ([]byte, error)) (rules.Decision, error) {
	ctx, cancel := e.commandContext(ctx)
	defer cancel()
	if _, err := c.Check(e.Now()); err != nil {
		return rules.Decision{}, err
	}
	for backoff := (retry.Backoff{}); ; {
		last, err := e.Log.Last(ctx, c.Kind, c.Key)
		if err != nil {
			return rules.Decision{}, err
		}
		// With nothing to edit the update is still given, since only a write shows that the read was current.
		c.Payload, c.IfPayloadAt = nil, rules.NoPayload
		if id, ok := last.Timeline.Waiting(c.ID, c.Tenant); ok {
			payload, err := history.PlainPayload(ctx, e.Log, last, id)
			if err == nil {
				c.Payload, err = edit(payload)
				c.IfPayloadAt = last.Timeline.Pointers(id).Payload
			} else if errors.Is(err, eventlog.ErrNotFound) {
				err = nil
			}
			if err != nil {
				return rules.Decision{}, err
			}
		}
		if decision, err := e.Execute(ctx, c); decision.Outcome != rules.Conflict {
			return decision, err
		}
		if backoff.Wait(ctx) != nil {
			return rules.Decision{}, errors.Join(errEditConflict, ctx.Err())
		}
	}
}
