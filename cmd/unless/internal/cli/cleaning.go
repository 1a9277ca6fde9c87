package cli

import (
	"github.com/spf13/cobra"

	"github.com/unless/unless/cmd/unless/internal/client"
	"github.com/unless/unless/cmd/unless/internal/cmdline"
	"github.com/unless/unless/cmd/unless/internal/exit"
	"github.com/unless/unless/cmd/unless/internal/phrase"
	"github.com/unless/unless/internal/wire"
)

func (a *app) pauseCleaningCommand() *cobra.Command {
	var length cmdline.Duration
	cmd := &cobra.Command{
		Use:   "pause-cleaning",
		Short: "Keep records from being removed from the log",
		Long: `Keep every process from removing records from the log, as a backup with the broker's
own tools needs. "unless backup" does so by itself.

Actions run as usual. History still ends, and what is erased cannot be read, but
their bytes stay until the pause is over. A new pause replaces the one before it.`,
		Example:           "  unless pause-cleaning --for 1h\n  unless pause-cleaning --for 0",
		Args:              takes(),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.remote(func(cmd *cobra.Command, _ []string) error {
			if length.Value == nil {
				return exit.Usagef("give --for, such as --for 1h, or --for 0 to resume")
			}
			request := wire.CleaningPauseRequest{For: *length.Value}
			result, err := client.Post[wire.CleaningPauseResult](cmd.Context(), a.client, "v1/cleaning/pause", request)
			if err != nil {
				return err
			}
			return a.Answer(result, "", func() {
				if !result.Paused {
					a.Printf("resumed: cleaning")
					return
				}
				a.Printf("paused: cleaning, until %s (%s)", phrase.Instant(result.Until), phrase.Relative(result.Until))
				a.Notef("To end the pause sooner, run: %s", a.Suggest("pause-cleaning --for 0"))
			})
		}),
	}
	cmd.Flags().Var(&length, "for", "how long to pause, at most 24h; 0 resumes")
	return cmd
}
