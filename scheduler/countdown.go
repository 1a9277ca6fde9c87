package scheduler

import (
	"context"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/command"
	"github.com/unless/unless/internal/rules"
)

// CountdownResult is the answer to a pause or a resume of a key's countdown.
type CountdownResult struct {
	// Outcome is one of those that the command's doc comment lists.
	Outcome action.Outcome
	// Actions has those that the outcome is about, each with its new fire time.
	Actions []action.Action
}

// PauseCountdown stops the countdown of the key's waiting actions until [Kind.ResumeCountdown], or for d at most.
// They then go on with the time that was left. It covers the actions that a cancel with its stamp would, apart from
// those of a series. A pause that is stamped within another does not lengthen it, so it is safe to repeat.
//
// The outcome is [action.Paused], or [action.TooLate] if an action's fire time had come or it has started.
// It is [action.Registered] if there is no action yet, and [action.Stale] if the stamp is older than what the key
// remembers.
func (k *Kind[T]) PauseCountdown(
	ctx context.Context, key string, d time.Duration, options ...StampOption,
) (CountdownResult, error) {
	return k.changeCountdown(ctx, command.Command{Operation: command.Pause, Key: key, For: &d}, options)
}

// ResumeCountdown ends the pause that its stamp lies in, even if that pause arrives later.
// The outcomes are those of [Kind.PauseCountdown], with [action.Resumed] for [action.Paused].
func (k *Kind[T]) ResumeCountdown(ctx context.Context, key string, options ...StampOption) (CountdownResult, error) {
	return k.changeCountdown(ctx, command.Command{Operation: command.Resume, Key: key}, options)
}

func (k *Kind[T]) changeCountdown(
	ctx context.Context, c command.Command, options []StampOption,
) (CountdownResult, error) {
	c.PauseOf = rules.OfCountdown
	decision, err := execute(ctx, k, c, options)
	result := CountdownResult{Outcome: decision.Outcome}
	for _, answer := range decision.Answers {
		result.Actions = append(result.Actions, answer.Action)
	}
	return result, err
}
