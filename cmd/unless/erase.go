package main

import (
	"github.com/spf13/cobra"

	"github.com/unless/unless/action"
	"github.com/unless/unless/cmd/unless/internal/client"
	"github.com/unless/unless/internal/api/wire"
)

func (a *app) eraseCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "erase KIND KEY",
		Short:             "Cancel what waits on a key, and remove its history and payloads for good",
		Example:           "  unless erase remind patient-7",
		Args:              takes("KIND", "KEY"),
		ValidArgsFunction: a.completeKindAndKey,
		RunE: a.remote(func(cmd *cobra.Command, args []string) error {
			result, err := client.Post[wire.Result](cmd.Context(), a.client, "v1/erase", wire.KeyRequest{Kind: args[0], Key: args[1]})
			return a.answerFor(args[0], args[1], result, err, advice{
				action.TooLate: "Something is running; wait for it, or stop it with `unless cancel --force`.",
			})
		}),
	}
}
