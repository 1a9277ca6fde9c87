package cli

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/unless/unless/action"
	"github.com/unless/unless/cmd/unless/internal/client"
	"github.com/unless/unless/cmd/unless/internal/phrase"
	"github.com/unless/unless/internal/wire"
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
			if isPast(request.At) {
				a.Notef("Warning: %s (%s) is in the past, so the action would fire at once, "+
					"and could not be moved again.",
					phrase.Instant(request.At), phrase.Relative(request.At))
				if err := a.confirm(cmd.Context()); err != nil {
					return err
				}
			}
			result, err := client.Post[wire.Result](cmd.Context(), a.client, "v1/reschedule", request)
			return a.answerFor(request.Kind, request.Key, result, err, advice{
				action.NotFound:  noneWaiting(request.ID),
				action.Conflict:  changedSince,
				action.TooLate:   "It has fired, so it cannot be moved.",
				action.Duplicate: "It was not moved, as another action of the key has that fire time.",
			})
		}),
	}
	when.addTo(cmd)
	cmd.Flags().StringVar(&request.ID, "id", "", "the action, if the key has several that are waiting")
	a.addYesFlag(cmd, "moving an action into the past")
	addIfVersionFlag(cmd, &request.IfVersion)
	addTenantFlag(cmd, &request.Tenant)
	return cmd
}

func isPast(at time.Time) bool { return !at.IsZero() && at.Before(time.Now()) }
