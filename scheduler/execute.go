package scheduler

import (
	"context"
	"slices"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/rules"
)

// execute is the way of every command: build it with the time now, have the
// store decide and record it, and tell a running handler if it is to stop.
func (s *Scheduler) execute(
	ctx context.Context, operation, kind, key string, build func(ctx context.Context, now time.Time) (rules.Command, error),
) (decision rules.Decision, err error) {
	ctx, cancel := withDeadline(ctx)
	defer cancel()
	s.monitor.beforeCommand(ctx)
	ctx, span := s.telemetry.StartCommand(ctx, operation, kind, key)
	defer func() { span.EndCommand(ctx, decision.Outcome, answered(decision).ID, err) }()

	command, err := build(ctx, s.Now())
	if err != nil {
		return rules.Decision{}, err
	}
	if _, decision, err = s.store.Execute(ctx, kind, key, command); err != nil {
		return rules.Decision{}, err
	}
	if slices.ContainsFunc(decision.Events, func(e action.Event) bool { return e.Type == action.TaskStopRequested }) {
		s.worker.AskToStop(kind, key)
	}
	return decision, nil
}

// answered returns the first action that a decision is about, or the zero action.
func answered(decision rules.Decision) action.Action {
	if len(decision.Answers) == 0 {
		return action.Action{}
	}
	return decision.Answers[0].Action
}
