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

Use it after restoring a backup, or if overdue actions do not start.

It also releases every shard that is held because its log has lost records.
An action whose cancel was lost then runs, so repeat those cancels first.`,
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
