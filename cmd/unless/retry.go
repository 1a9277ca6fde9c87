package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/unless/unless/action"
	"github.com/unless/unless/cmd/unless/internal/client"
	"github.com/unless/unless/internal/api/wire"
)

func (a *app) retryCommand() *cobra.Command {
	var request wire.RetryRequest
	var many bulk
	var skipSuperseded bool
	cmd := &cobra.Command{
		Use:   "retry KIND KEY",
		Short: "Retry a failed action, or many by kind, state, key prefix, tag and tenant",
		Long: `Put a parked action back, with fresh attempts.

With --kind, --state, --key-prefix, --tag, --tenant or --error in place of a key,
retry every parked action that matches.

With --now, also end a backoff or a snooze. For many, that takes in the retrying
actions; for undos that wait, give --state compensating.

An action is superseded if a later action of its key has started since. A retry
would run the two out of order, so it warns, and on a terminal it asks first.`,
		Example: `  unless retry expire res-42
  unless retry --kind expire --dry-run
  unless retry --kind expire --now --skip-superseded`,
		Args:              many.checkArguments("id"),
		ValidArgsFunction: a.completeKindAndKey,
		RunE: a.remote(func(cmd *cobra.Command, args []string) error {
			if skipSuperseded {
				if err := a.requireErrorGroups(cmd.Context(), many.kind); err != nil {
					return err
				}
			}
			if len(args) < 2 {
				return a.retryMany(cmd.Context(), many, request.Now, skipSuperseded)
			}
			request.Kind, request.Key = args[0], args[1]
			return a.retry(cmd.Context(), request, skipSuperseded)
		}),
	}
	cmd.Flags().StringVar(&request.ID, "id", "", "the action, if the key has several that can be retried")
	cmd.Flags().BoolVar(&request.Now, "now", false, "also end a backoff or a snooze at once")
	cmd.Flags().BoolVar(&skipSuperseded, "skip-superseded", false, "leave out an action if a later one of its key has started since")
	a.addYesFlag(cmd, "retrying superseded actions")
	// The states are taken in this order, so that an action that is put back is not met again.
	a.addBulkFlags(cmd, &many, append([]action.State{action.StateRetrying, action.StateCompensating}, parkedStates()...))
	return cmd
}

func (a *app) retry(ctx context.Context, request wire.RetryRequest, skipSuperseded bool) error {
	// A token may retry without the right to read, and then it goes without the warning.
	timeline, err := a.getTimeline(ctx, request.Kind, request.Key)
	if problem, _ := errors.AsType[*wire.Problem](err); err != nil && (skipSuperseded || problem == nil || problem.Code != wire.CodeForbidden) {
		return err
	}
	if candidates := retryCandidates(timeline, request.ID, request.Now); len(candidates) == 1 && candidates[0].Superseded {
		if skipSuperseded {
			return a.answerFor(request.Kind, request.Key, wire.Result{Outcome: superseded, Action: &candidates[0]}, nil,
				advice{superseded: "It was not retried, as a later action of its key has started since."})
		}
		a.warnSuperseded(candidates[0])
		if err := a.confirm(ctx); err != nil {
			return err
		}
		request.ID = candidates[0].ID
	}
	result, err := client.Post[wire.Result](ctx, a.client, "v1/retry", request)
	why := "Only a failed action can be retried."
	if request.Now {
		why = "No action has failed, or waits for its next attempt."
	}
	err = a.answerFor(request.Kind, request.Key, result, err, advice{action.NotFound: why, action.TooLate: "Its --give-up-after has passed."})
	if result.Outcome == action.NotFound && !request.Now && !a.asJSON && len(retryCandidates(timeline, request.ID, true)) > 0 {
		a.notef("To end its backoff or snooze, run: %s", a.suggestAgain("--now"))
	}
	return err
}

func parkedStates() []action.State {
	return []action.State{action.StateFailed, action.StateCompensationFailed}
}

func (a *app) retryMany(ctx context.Context, many bulk, now, skipSuperseded bool) error {
	job := bulkJob{states: parkedStates(), command: func(ctx context.Context, listed wire.Action) (bulkResult, error) {
		request := wire.RetryRequest{Kind: listed.Kind, Key: listed.Key, ID: listed.ID, Now: now}
		result, err := client.Post[wire.Result](ctx, a.client, "v1/retry", request)
		return bulkResult{Result: result}, err
	}}
	if now {
		// These come first, as a failed action that is put back would be listed again among them.
		job.states = append([]action.State{action.StateRetrying}, job.states...)
	}
	for _, state := range many.states {
		if !now && !state.Parked() {
			return usagef("--state %s needs --now", state)
		}
	}
	if skipSuperseded {
		job.instead = func(listed wire.Action) action.Outcome {
			if listed.Superseded {
				return superseded
			}
			return ""
		}
	} else if a.asks() && !many.dryRun {
		by := many.filter
		if len(by.states) == 0 {
			by.states = job.states
		}
		if err := a.confirmSuperseded(ctx, by); err != nil {
			return err
		}
	}
	warned := 0
	job.observe = func(listed wire.Action, outcome action.Outcome) {
		if listed.Superseded && (outcome == matched || outcome == action.Retried) {
			warned++
			a.warnSuperseded(listed)
		}
	}
	err := a.runBulk(ctx, many, job)
	if warned > 0 && many.dryRun {
		a.noteSuperseded(warned)
	} else if warned > 0 {
		a.notef("Warning: the retry took in %s, which %s leaves out.", count(warned, "superseded action"), skipSupersededFlag)
	}
	return err
}
