package cli

import (
	"github.com/spf13/cobra"

	"github.com/unless/unless/action"
	"github.com/unless/unless/cmd/unless/internal/client"
	"github.com/unless/unless/cmd/unless/internal/exit"
	"github.com/unless/unless/internal/wire"
)

func (a *app) updateCommand() *cobra.Command {
	var request wire.UpdateRequest
	var payload string
	cmd := &cobra.Command{
		Use:   "update KIND KEY --payload JSON",
		Short: "Change the payload of an action that has not started",
		Long: `Change the payload of an action that has not started. The answer is final:
"updated" means that no handler ever sees the old payload.

On a series it changes one occurrence. To change them all, schedule the series again.`,
		Example:           `  unless update expire res-42 --payload '{"seats":3}'`,
		Args:              takes("KIND", "KEY"),
		ValidArgsFunction: a.completeKindAndKey,
		RunE: a.remote(func(cmd *cobra.Command, args []string) (err error) {
			if payload == "" {
				return exit.Usagef(`give --payload, such as --payload '{"seats":3}'`)
			}
			request.Kind, request.Key = args[0], args[1]
			if request.Payload, err = a.readPayload(cmd.Context(), payload); err != nil {
				return err
			}
			result, err := client.Post[wire.Result](cmd.Context(), a.client, "v1/update", request)
			return a.answerFor(request.Kind, request.Key, result, err, advice{
				action.NotFound: noneWaiting(request.ID),
				action.Conflict: changedSince,
				action.TooLate:  "It has started, with the old payload.",
			})
		}),
	}
	cmd.Flags().StringVar(&payload, "payload", "", "the new payload: `JSON`, @FILE, or @- for standard input")
	cmd.Flags().StringVar(&request.ID, "id", "", "the action, if the key has several that are waiting")
	addIfVersionFlag(cmd, &request.IfVersion)
	addTenantFlag(cmd, &request.Tenant)
	return cmd
}
