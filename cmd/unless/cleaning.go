package main

import (
	"github.com/spf13/cobra"

	"github.com/unless/unless/cmd/unless/internal/client"
	"github.com/unless/unless/internal/wire"
)

func (a *app) pauseCleaningCommand() *cobra.Command {
	var length durationFlag
	cmd := &cobra.Command{
		Use:   "pause-cleaning",
		Short: "Keep records from being removed from the log, as a backup needs",
		Long: `Keep every process from removing records from the log, as a backup of a running broker needs.

Actions run as usual. History still ends, and what is erased cannot be read, but
their bytes stay until the pause is over. A new pause replaces the one before it.`,
		Example:           "  unless pause-cleaning --for 1h\n  unless pause-cleaning --for 0",
		Args:              takes(),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.remote(func(cmd *cobra.Command, _ []string) error {
			if length.value == nil {
				return usagef("give --for, such as --for 1h, or --for 0 to resume")
			}
			result, err := client.Post[wire.CleaningPauseResult](cmd.Context(), a.client, "v1/cleaning/pause", wire.CleaningPauseRequest{For: *length.value})
			if err != nil {
				return err
			}
			return a.answer(result, "", func() {
				if !result.Paused {
					a.printf("resumed: cleaning")
					return
				}
				a.printf("paused: cleaning, until %s (%s)", instant(result.Until), relative(result.Until))
				a.notef("To end the pause sooner, run: %s", a.suggest("pause-cleaning --for 0"))
			})
		}),
	}
	cmd.Flags().Var(&length, "for", "how long to pause, at most 24h; 0 resumes")
	return cmd
}
