package scheduler

import (
	"context"
	"slices"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/rules"
)

// beginCall gives a command its deadline, and a clock that can be trusted.
func (s *Scheduler) beginCall(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := withDeadline(ctx)
	s.monitor.beforeCommand(ctx)
	return ctx, cancel
}

// execute is the way of every command but a schedule: build it with the time now,
// have the store decide and record it, and tell a running handler if it is to stop.
func (s *Scheduler) execute(
	ctx context.Context, operation, kind, key string, build func(now time.Time) (rules.Command, error),
) (decision rules.Decision, err error) {
	ctx, cancel := s.beginCall(ctx)
	defer cancel()
	ctx, span := s.telemetry.StartCommand(ctx, operation, kind, key)
	defer func() { span.EndCommand(ctx, decision.Outcome, answered(decision).ID, err) }()

	command, err := build(s.Now())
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
