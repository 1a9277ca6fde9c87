package scheduler

import (
	"context"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/command"
	"github.com/unless/unless/internal/rules"
)

// Result is the answer to a command about one action.
type Result struct {
	// Outcome is one of those that the command's doc comment lists.
	Outcome action.Outcome
	// Action is as it stood after the command. It is zero if the outcome is not_found.
	Action action.Action
}

// Reschedule moves a waiting action before its fire time. Its id, stamp and
// payload stay, and its business key follows. With several waiting actions, it needs an [ID].
// An action that is moved to the present or the past starts at once, without its [Grace].
//
// The outcome is [action.Rescheduled]; [action.TooLate] if it has fired;
// [action.Duplicate] if another action of the key has that fire time; [action.Conflict] with [IfVersion]; or
// [action.NotFound] if there is none or it was cancelled.
func (k *Kind[T]) Reschedule(ctx context.Context, key string, when When, options ...ChangeOption) (Result, error) {
	return amend(ctx, k, command.Command{Operation: command.Reschedule, Key: key, When: rules.When(when)}, options)
}

// Retry puts a parked action back, with fresh attempts. With several, it needs
// an [ID]. The outcome is [action.Retried]; [action.TooLate] once [GiveUpAfter] has passed; or [action.NotFound].
//
// Once a later replace or debounce of the key has started, the outcome is [action.Superseded], unless the retry has [Force].
func (k *Kind[T]) Retry(ctx context.Context, key string, options ...RetryOption) (Result, error) {
	return amend(ctx, k, command.Command{Operation: command.Retry, Key: key}, options)
}

// RetryNow is [Kind.Retry] that also ends a backoff or a snooze, so that the next attempt starts at once.
// It ends any wait that [KindBusy] or [TenantBusy] has put on the action's kind or tenant too.
func (k *Kind[T]) RetryNow(ctx context.Context, key string, options ...RetryOption) (Result, error) {
	return amend(ctx, k, command.Command{Operation: command.Retry, Key: key, Now: true}, options)
}

// Compensate asks for the undo of an action that has started. With several, it
// needs an [ID]. The outcome is [action.Compensating], also if that was asked for
// before; [action.NotCompensable]; or [action.NotFound].
func (k *Kind[T]) Compensate(ctx context.Context, key string, options ...ActionOption) (Result, error) {
	return amend(ctx, k, command.Command{Operation: command.Compensate, Key: key}, options)
}

// EraseResult is the answer to an erase.
type EraseResult struct {
	// Outcome is erased, too_late or not_found.
	Outcome action.Outcome
	// Action is the one that made the erase too late, or else zero.
	Action action.Action
	// Spared has the live and parked actions that were issued after the erase's stamp.
	Spared []action.Action
}

// Erase cancels what waits on a key, and removes its history and payloads. Only
// its seals and a marker stay for the retention, so that a replayed schedule is stale.
// With [IssuedAt], it keeps what was issued after that stamp.
//
// The outcome is [action.Erased]; [action.TooLate] while an action is started,
// retrying or compensating; or [action.NotFound], which leaves the marker too.
func (k *Kind[T]) Erase(ctx context.Context, key string, options ...StampOption) (EraseResult, error) {
	decision, err := execute(ctx, k, command.Command{Operation: command.Erase, Key: key}, options)
	return EraseResult{Outcome: decision.Outcome, Action: decision.Action(), Spared: decision.Spared}, err
}

func amend[T any, O command.Option](ctx context.Context, k *Kind[T], c command.Command, options []O) (Result, error) {
	decision, err := execute(ctx, k, c, options)
	return Result{Outcome: decision.Outcome, Action: decision.Action()}, err
}
