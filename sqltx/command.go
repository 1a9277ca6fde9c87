package sqltx

import (
	"context"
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
	// OperationPause is a row of [Kind.PauseCountdown].
	OperationPause Operation = "pause"
	// OperationResume is a row of [Kind.ResumeCountdown].
	OperationResume Operation = "resume"
	// OperationCancelAll is a row of [Outbox.CancelAll].
	OperationCancelAll Operation = "cancel_all"
	// OperationEraseAll is a row of [Outbox.EraseAll].
	OperationEraseAll Operation = "erase_all"
)

// forever is a retention under which nothing is stale.
const forever = 1<<63 - 1

func refuseKeep() error {
	return input.Refuse("mode", "keep depends on the time of arrival, which an outbox cannot fix; "+
		"use add, with the same id or fire time for schedules that are to count as one")
}

func later(a, b time.Time) time.Time { return slices.MaxFunc([]time.Time{a, b}, time.Time.Compare) }

func changesInPlace(mode action.Mode) bool {
	return mode == action.ModeDebounce || mode == action.ModeDigest
}

func receiptOf(c *command.Command) Receipt {
	receipt := Receipt{ID: c.ID, IssuedAt: c.IssuedAt, DueAt: c.DueAt}
	if changesInPlace(c.Mode) {
		receipt.ID = "" // The row's id is used only if the key has no action to change.
	}
	return receipt
}

// execute sends a command to the broker, with the baggage of its writer and never that of the relay.
func (o *Outbox[Tx]) execute(ctx context.Context, c command.Command) (action.Outcome, error) {
	decision, err := engine.Of(o.scheduler).Execute(baggage.ContextWithoutBaggage(ctx), c)
	return decision.Outcome, err
}

// defeats reports whether a later row, once it arrives, cancels or debounces an action that the schedule made.
func defeats(other *row, schedule command.Command) bool {
	if other.unreadable != nil {
		return false
	}
	c := other.Command
	second, err := checkAtStamp(&c)
	// The rules are asked at a time when neither is ahead of the clock, and nothing is stale or missed.
	now := later(c.IssuedAt, schedule.IssuedAt)
	schedule.StartWithin, schedule.GiveUpAfter = 0, 0
	first, firstErr := schedule.Check(now)
	if err != nil || firstErr != nil {
		return false
	}
	if changesInPlace(schedule.Mode) && c.Mode == schedule.Mode {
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
	return slices.ContainsFunc(timeline.Actions(), func(a action.Action) bool {
		return a.ID == actionID(schedule.ID, a.Step) && a.State == action.StateCancelled
	})
}
