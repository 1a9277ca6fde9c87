package cli

import (
	"github.com/spf13/cobra"

	"github.com/unless/unless/cmd/unless/internal/client"
	"github.com/unless/unless/internal/wire"
)

func (a *app) repairCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "repair",
		Short: "Rebuild the timers and queues from the log",
		Long: `Rebuild the timers and queues from the log, which stays as it is.

Use it if overdue actions do not start.

It also releases a namespace that was restored, and every shard that has lost records.
An action whose cancel was lost then runs, so repeat those cancels first.

It also opens a namespace that a final backup has closed. Stop its new place first.`,
		Args:              takes(),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.remote(func(cmd *cobra.Command, _ []string) error {
			result, err := client.Post[wire.Status](cmd.Context(), a.client, "v1/repair", wire.RepairRequest{})
			if err != nil {
				return err
			}
			return a.Answer(result, "", func() {
				a.Printf("%s: the timers and queues are being rebuilt from the log", result.Status)
			})
		}),
	}
}
