package eventlog

import (
	"context"
	"slices"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/broker"
	"github.com/unless/unless/internal/input"
	"github.com/unless/unless/internal/rules"
)

// Room shares out the storage that is left.
type Room interface {
	// Admit returns [ErrStorageFull] if what is left is kept for other purposes. Otherwise it counts the bytes as written.
	Admit(ctx context.Context, purpose broker.Purpose, bytes int64) error
}

// CheckRoomToStart returns [ErrStorageFull] if what is due on a timeline has to wait for room.
func (s *Store) CheckRoomToStart(ctx context.Context, last Record) error {
	return s.Room.Admit(ctx, purposeOfStart(last.Timeline.Next()), 0)
}

// purposeOf says what the record of a decision is for.
func purposeOf(last rules.Timeline, command rules.Command, decision rules.Decision) broker.Purpose {
	switch command := command.(type) {
	case rules.Start:
		return purposeOfStart(last.Next())
	case rules.Progress:
		if command.Data == nil {
			return broker.ForRenewal
		}
		return broker.ForChange
	case rules.Finish:
		// No room was kept for an output, so one that is larger than an error could be must leave the last of it to results.
		if len(command.Output.Data) > input.MaxTextBytes {
			return broker.ForChange
		}
	case rules.Upkeep:
		if last.LeaseUntil().IsZero() && slices.ContainsFunc(decision.Events, isMiss) && last.Next().SeriesID != "" {
			return broker.ForOccurrence
		}
	case rules.Cancel:
		if slices.ContainsFunc(decision.Events, isIdleCancel) {
			return broker.ForChange
		}
	case rules.Pause:
		if !slices.ContainsFunc(decision.Events, changesMoreThanPauses) {
			return broker.ForChange
		}
		if command.Resume {
			return broker.ForControl
		}
	case rules.Reschedule, rules.Retry, rules.Compensate, rules.Skip:
		return broker.ForChange
	}
	// A schedule or an update has reserved its room before it comes here.
	return broker.ForEnding
}

func purposeOfStart(next action.Action) broker.Purpose {
	switch {
	case next.State == action.StateWaiting && next.SeriesID != "":
		return broker.ForOccurrence
	case next.State == action.StateRetrying, next.State == action.StateCompensating && !next.NextAt.IsZero():
		return broker.ForNextAttempt
	default:
		return broker.ForFirstAttempt
	}
}

func isMiss(event rules.Event) bool       { return event.Type == action.TaskMissed }
func isIdleCancel(event rules.Event) bool { return event.Type == action.CancelRecorded }

func changesMoreThanPauses(event rules.Event) bool { return event.Type != action.PauseRecorded }
