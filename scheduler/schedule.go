package scheduler

import (
	"context"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/broker"
	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/request"
	"github.com/unless/unless/internal/rules"
	"github.com/unless/unless/internal/telemetry"
)

// ScheduleResult is the answer to a schedule.
type ScheduleResult struct {
	// Outcome is scheduled, duplicate, cancelled or stale.
	Outcome action.Outcome
	// Action is the new action, or the one that made it a duplicate. It is zero if the schedule is stale.
	Action action.Action
	// Replaced has the waiting actions that this schedule cancelled.
	Replaced []action.Action
}

// Schedule records an action for a key, which is the caller's own id for the
// thing (1 to 512 bytes of text). The payload may be 256 KiB as JSON. The first case that fits gives the outcome:
//
//   - [action.Duplicate]: its [ID] is remembered; or it has none, and its [IssuedAt] and fire
//     time are those of a remembered action. If that action is cancelled, [action.Cancelled].
//   - [action.Stale]: its stamp is older than the retention, or than what the key still remembers.
//   - [action.Duplicate]: an action with the same fire time has already started or been missed;
//     or the mode is keep, and an action is waiting.
//   - [action.Cancelled]: a cancel or a later schedule overtook it. It is recorded, and will not run.
//   - [action.Scheduled]: it waits for its fire time.
func (k *Kind[T]) Schedule(ctx context.Context, key string, payload T, when When, options ...ScheduleOption) (ScheduleResult, error) {
	ctx, cancel := k.scheduler.beginCall(ctx)
	defer cancel()
	s := k.beginSchedule(ctx, &Item[T]{Key: key, Payload: payload, When: when, Options: options})
	if s.Err == nil {
		_, s.Decision, s.Err = k.scheduler.store.Execute(ctx, k.name, key, s.Command)
	}
	return k.endSchedule(ctx, &s)
}

// scheduling is a schedule between its call and its answer.
type scheduling struct {
	eventlog.Call
	span     telemetry.Span
	reserved int64
}

// beginSchedule starts the span, makes the command and reserves room for it.
func (k *Kind[T]) beginSchedule(ctx context.Context, item *Item[T]) (s scheduling) {
	ctx, s.span = k.scheduler.telemetry.StartCommand(ctx, "schedule", k.name, item.Key)
	command, err := request.Schedule(ctx, k, item.Key, item.Payload, rules.When(item.When), item.Options, k.scheduler.Now())
	if s.Call = (eventlog.Call{Key: item.Key, Command: command, Err: err}); err != nil {
		return s
	}
	cost := broker.Cost(len(item.Key), len(command.Payload))
	if s.Err = k.scheduler.monitor.reserve(ctx, cost); s.Err == nil {
		s.reserved = cost
	}
	return s
}

func (k *Kind[T]) endSchedule(ctx context.Context, s *scheduling) (ScheduleResult, error) {
	k.scheduler.monitor.written(s.reserved)
	made := answered(s.Decision)
	s.span.EndCommand(ctx, s.Decision.Outcome, made.ID, s.Err)
	if s.Err != nil {
		command, _ := s.Command.(rules.Schedule)
		return ScheduleResult{}, withRepeat(s.Err, command.ID, command.IssuedAt)
	}
	return ScheduleResult{Outcome: s.Decision.Outcome, Action: made, Replaced: s.Decision.Replaced}, nil
}
