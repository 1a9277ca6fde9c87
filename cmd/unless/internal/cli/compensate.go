package cli

import (
	"github.com/spf13/cobra"

	"github.com/unless/unless/action"
	"github.com/unless/unless/cmd/unless/internal/client"
	"github.com/unless/unless/internal/wire"
)

func (a *app) compensateCommand() *cobra.Command {
	var request wire.ActionRequest
	cmd := &cobra.Command{
		Use:               "compensate KIND KEY",
		Short:             "Ask for the undo of an action that has started",
		Example:           "  unless compensate charge order-42",
		Args:              takes("KIND", "KEY"),
		ValidArgsFunction: a.completeKindAndKey,
		RunE: a.remote(func(cmd *cobra.Command, args []string) error {
			request.Kind, request.Key = args[0], args[1]
			result, err := client.Post[wire.Result](cmd.Context(), a.client, "v1/compensate", request)
			return a.answerFor(request.Kind, request.Key, result, err, advice{
				action.NotFound:       "No action has started; one that is waiting can be cancelled.",
				action.NotCompensable: "It has not started, has no undo, or is past a step that cannot be taken back.",
			})
		}),
	}
	cmd.Flags().StringVar(&request.ID, "id", "", "the action, if the key has several that have started")
	addTenantFlag(cmd, &request.Tenant)
	return cmd
}
