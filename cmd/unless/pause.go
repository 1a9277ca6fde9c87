package main

import (
	"context"
	"slices"

	"github.com/spf13/cobra"

	"github.com/unless/unless/cmd/unless/internal/client"
	"github.com/unless/unless/internal/api/wire"
)

func (a *app) pauseCommand() *cobra.Command {
	return a.switchCommand("pause", "Stop every worker from starting a kind's actions")
}

func (a *app) resumeCommand() *cobra.Command {
	return a.switchCommand("resume", "End a pause; what fell due meanwhile runs now")
}

func (a *app) switchCommand(name, short string) *cobra.Command {
	return &cobra.Command{
		Use:               name + " KIND",
		Short:             short,
		Example:           "  unless " + name + " expire",
		Args:              takes("KIND"),
		ValidArgsFunction: a.completeKind,
		RunE: a.remote(func(cmd *cobra.Command, args []string) error {
			result, err := client.Post[wire.PauseResult](cmd.Context(), a.client, "v1/"+name, wire.KindRequest{Kind: args[0]})
			if err != nil {
				return err
			}
			return a.answer(result, "", func() {
				if result.Paused {
					a.printf("paused: %s", result.Kind)
					a.notef("To end the pause, run: %s", a.suggest("resume", result.Kind))
				} else {
					a.printf("resumed: %s", result.Kind)
				}
				a.checkKind(cmd.Context(), result.Kind)
			})
		}),
	}
}

// checkKind points out a slip of the finger: any name can be paused, while the kind that was meant runs on.
func (a *app) checkKind(ctx context.Context, name string) {
	stats, err := client.Get[wire.Stats](ctx, a.client, "v1/stats", nil)
	if err == nil && !stats.CatchingUp && !slices.ContainsFunc(stats.Kinds, func(kind wire.KindStats) bool { return kind.Kind == name }) {
		a.noteUnknownKind()
	}
}
