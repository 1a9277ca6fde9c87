package main

import (
	"github.com/spf13/cobra"

	"github.com/unless/unless/action"
	"github.com/unless/unless/cmd/unless/internal/client"
	"github.com/unless/unless/internal/api/wire"
)

func (a *app) rescheduleCommand() *cobra.Command {
	var request wire.RescheduleRequest
	var when whenFlags
	cmd := &cobra.Command{
		Use:               "reschedule KIND KEY (--at TIME | --after DURATION)",
		Short:             "Move a waiting action to another time",
		Example:           "  unless reschedule expire res-42 --after 1h",
		Args:              takes("KIND", "KEY"),
		ValidArgsFunction: a.completeKindAndKey,
		RunE: a.remote(func(cmd *cobra.Command, args []string) (err error) {
			request.Kind, request.Key = args[0], args[1]
			if request.At, request.After, err = when.when(); err != nil {
				return err
			}
			result, err := client.Post[wire.Result](cmd.Context(), a.client, "v1/reschedule", request)
			return a.answerFor(request.Kind, request.Key, result, err, advice{
				action.NotFound:  "No action is waiting; schedule a new one.",
				action.TooLate:   "It has fired; schedule a new one.",
				action.Duplicate: "It was not moved, as another action of the key has that fire time.",
			})
		}),
	}
	when.addTo(cmd)
	cmd.Flags().StringVar(&request.ID, "id", "", "the action, if the key has several that are waiting")
	return cmd
}
