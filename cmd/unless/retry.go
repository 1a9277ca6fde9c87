package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/unless/unless/action"
	"github.com/unless/unless/cmd/unless/internal/client"
	"github.com/unless/unless/internal/api/wire"
)

func (a *app) retryCommand() *cobra.Command {
	var request wire.RetryRequest
	var many bulk
	cmd := &cobra.Command{
		Use:   "retry KIND KEY",
		Short: "Retry a failed action, or many by kind, state, key prefix, tag and tenant",
		Long: `Put a parked action back, with fresh attempts.

With --kind, --state, --key-prefix, --tag or --tenant in place of a key, retry
every parked action that matches.

With --now, also end a backoff or a snooze. For many, that takes in the retrying
actions; for undos that wait, give --state compensating.`,
		Example: `  unless retry expire res-42
  unless retry --kind expire --dry-run
  unless retry --kind expire --now`,
		Args:              many.checkArguments("id"),
		ValidArgsFunction: a.completeKindAndKey,
		RunE: a.remote(func(cmd *cobra.Command, args []string) error {
			if len(args) < 2 {
				return a.retryMany(cmd.Context(), many, request.Now)
			}
			request.Kind, request.Key = args[0], args[1]
			why := "Only a failed action can be retried. To end a backoff or a snooze, add --now."
			if request.Now {
				why = "No action has failed, or waits for its next attempt."
			}
			result, err := client.Post[wire.Result](cmd.Context(), a.client, "v1/retry", request)
			return a.answerFor(request.Kind, request.Key, result, err, advice{action.NotFound: why, action.TooLate: "Its --give-up-after has passed."})
		}),
	}
	cmd.Flags().StringVar(&request.ID, "id", "", "the action, if the key has several that can be retried")
	cmd.Flags().BoolVar(&request.Now, "now", false, "also end a backoff or a snooze at once")
	// The states are taken in this order, so that an action that is put back is not met again.
	a.addBulkFlags(cmd, &many, append([]action.State{action.StateRetrying, action.StateCompensating}, parkedStates()...))
	return cmd
}

func parkedStates() []action.State {
	return []action.State{action.StateFailed, action.StateCompensationFailed}
}

func (a *app) retryMany(ctx context.Context, many bulk, now bool) error {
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
	return a.runBulk(ctx, many, job)
}
