package sqltx

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"go.opentelemetry.io/otel/baggage"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/command"
	"github.com/unless/unless/internal/engine"
	"github.com/unless/unless/internal/input"
	"github.com/unless/unless/internal/rules"
)

// Operation says which command a row holds.
type Operation string

const (
	// OperationSchedule is a row of [Kind.Schedule].
	OperationSchedule Operation = "schedule"
	// OperationCancel is a row of [Kind.Cancel].
	OperationCancel Operation = "cancel"
	// OperationErase is a row of [Kind.Erase].
	OperationErase Operation = "erase"
	// OperationSkip is a row of [Kind.Skip].
	OperationSkip Operation = "skip"
	// OperationCancelAll is a row of [Outbox.CancelAll].
	OperationCancelAll Operation = "cancel_all"
	// OperationEraseAll is a row of [Outbox.EraseAll].
	OperationEraseAll Operation = "erase_all"
)

// forever is a retention under which nothing is stale.
const forever = 1<<63 - 1

// commandColumn is the JSON in a row's command column. A row with a selector has an empty kind
// and key, so that the table's index finds all such rows together. The selector's kind is kept here.
type commandColumn struct {
	*command.Command
	SelectedKind string `json:"kind,omitempty"`
}

func encode(c *command.Command) (string, error) {
	column := commandColumn{Command: c}
	if c.Operation.SelectsMany() {
		column.SelectedKind = c.Kind
	}
	text, err := json.Marshal(column)
	return string(text), err
}

func unmarshal(text []byte, c *command.Command) error {
	column := commandColumn{Command: c}
	err := json.Unmarshal(text, &column)
	if c.Operation.SelectsMany() {
		c.Kind = column.SelectedKind
	}
	return err
}

// decode reads a row's command column into c, and returns it as the rules take it. It fails if no broker could ever take it.
func decode(column []byte, c *command.Command) (rules.Command, error) {
	if err := unmarshal(column, c); err != nil {
		return nil, fmt.Errorf("the command does not decode: %w", err)
	}
	switch {
	case !c.Operation.SelectsMany() && !slices.Contains([]command.Operation{command.Schedule, command.Cancel, command.Skip, command.Erase}, c.Operation):
		return nil, input.Refuse("operation", "must be schedule, cancel, skip, erase, cancel_all or erase_all, not %.32q", c.Operation)
	case (c.Operation == command.Erase || c.Operation.SelectsMany()) && c.IssuedAt.IsZero():
		return nil, input.Refuse("issued_at", "is missing, so the %s is not safe to repeat", c.Operation)
	case c.Operation == command.Skip && c.DueAt.IsZero():
		return nil, input.Refuse("due_at", "is missing, so the skip is not safe to repeat")
	case len(c.Payload) > 0 && !command.IsEncoded(c.Payload) && !json.Valid(c.Payload):
		return nil, input.Refuse("payload", "is not valid JSON")
	}
	// A row leaves nothing to the relay, or a repeat would be another command.
	c.HasID, c.Stamped = c.Operation == command.Schedule && !c.Repeats(), true
	// A limit that depends on the clock may yet be met, so it is not held against the row here.
	now := later(c.IssuedAt, c.DueAt)
	if c.Repeats() {
		now = later(now, c.Recurrence.From)
	}
	return c.Check(now)
}

func later(a, b time.Time) time.Time { return slices.MaxFunc([]time.Time{a, b}, time.Time.Compare) }

func receiptOf(c *command.Command) Receipt {
	receipt := Receipt{ID: c.ID, IssuedAt: c.IssuedAt, DueAt: c.DueAt}
	if c.Mode == action.ModeDebounce {
		receipt.ID = "" // The row's id is used only if the key has no debounced action to change.
	}
	return receipt
}

// execute sends a command to the broker, with the baggage of its writer and never that of the relay.
func (o *Outbox[Tx]) execute(ctx context.Context, c command.Command) (action.Outcome, error) {
	decision, err := engine.Of(o.scheduler).Execute(baggage.ContextWithoutBaggage(ctx), c)
	return decision.Outcome, err
}

// defeats reports whether the command in a later row's column, once it arrives, cancels or debounces the single action that the schedule made.
func defeats(column []byte, schedule command.Command) bool {
	c := command.Command{Kind: schedule.Kind, Key: schedule.Key}
	second, err := decode(column, &c)
	// The rules are asked at a time when neither is ahead of the clock, and nothing is stale or missed.
	now := later(c.IssuedAt, schedule.IssuedAt)
	schedule.StartWithin, schedule.GiveUpAfter = 0, 0
	first, firstErr := schedule.Check(now)
	if err != nil || firstErr != nil {
		return false
	}
	if schedule.Mode == action.ModeDebounce && c.Mode == action.ModeDebounce {
		return c.IssuedAt.After(schedule.IssuedAt)
	}
	timeline := rules.Timeline{Kind: c.Kind, Key: c.Key}
	for _, next := range [...]rules.Command{first, second} {
		decision, err := rules.Decide(timeline, next, now, forever)
		if err != nil {
			return false
		}
		timeline = decision.Timeline
	}
	made, _ := timeline.Action(schedule.ID)
	return made.State == action.StateCancelled
}
