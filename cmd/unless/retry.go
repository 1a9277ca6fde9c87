package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/unless/unless/action"
	"github.com/unless/unless/cmd/unless/internal/client"
	"github.com/unless/unless/internal/api/wire"
)

func (a *app) retryCommand() *cobra.Command {
	var id string
	var many bulk
	parked := []action.State{action.StateFailed, action.StateCompensationFailed}
	cmd := &cobra.Command{
		Use:   "retry KIND KEY",
		Short: "Retry a failed action, or many by kind, state and key prefix",
		Long: `Put a parked action back, with fresh attempts.

With --kind, --state or --key-prefix in place of a key, retry every parked action
that matches.`,
		Example: `  unless retry expire res-42
  unless retry --kind expire --dry-run`,
		Args:              many.checkArguments("id"),
		ValidArgsFunction: a.completeKindAndKey,
		RunE: a.remote(func(cmd *cobra.Command, args []string) error {
			if len(args) < 2 {
				return a.runBulk(cmd.Context(), many, parked, func(ctx context.Context, listed wire.Action) (wire.Result, error) {
					return client.Post[wire.Result](ctx, a.client, "v1/retry", wire.ActionRequest{Kind: listed.Kind, Key: listed.Key, ID: listed.ID})
				})
			}
			result, err := client.Post[wire.Result](cmd.Context(), a.client, "v1/retry", wire.ActionRequest{Kind: args[0], Key: args[1], ID: id})
			return a.answerFor(args[0], args[1], result, err, advice{action.NotFound: "Only a failed action can be retried."})
		}),
	}
	cmd.Flags().StringVar(&id, "id", "", "the action, if the key has several that are parked")
	a.addBulkFlags(cmd, &many, parked)
	return cmd
}
