package cli

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/unless/unless/action"
	"github.com/unless/unless/cmd/unless/internal/client"
	"github.com/unless/unless/cmd/unless/internal/exit"
	"github.com/unless/unless/cmd/unless/internal/phrase"
	"github.com/unless/unless/internal/wire"
)

func (a *app) pauseCommand() *cobra.Command {
	return a.switchCommand("pause", "Stop every worker from starting a kind's actions, or pause a key's series")
}

func (a *app) resumeCommand() *cobra.Command {
	return a.switchCommand("resume", "End the pause of a kind, or of a key's series")
}

func (a *app) switchCommand(name, short string) *cobra.Command {
	var tenant string
	cmd := &cobra.Command{
		Use: name + " KIND [KEY]",
		Long: short + `.

What falls due while a kind is paused runs when it is resumed. The occurrences that
fall due while a series is paused are left out.`,
		Short:   short,
		Example: "  unless " + name + " expire\n  unless " + name + " report clinic-7",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) < 1 || len(args) > 2 {
				return fmt.Errorf("%s takes KIND, or KIND and KEY, but got %s", name, phrase.Count(len(args), "argument"))
			}
			if len(args) == 1 && tenant != "" {
				return fmt.Errorf("--tenant needs a KEY, as %s without one is for every tenant of the kind", name)
			}
			return nil
		},
		ValidArgsFunction: a.completeKindAndKey,
		RunE: a.remote(func(cmd *cobra.Command, args []string) error {
			if len(args) == 2 {
				return a.switchSeries(cmd.Context(), name, args[0], args[1], tenant)
			}
			request := wire.KindRequest{Kind: args[0]}
			result, err := client.Post[wire.PauseResult](cmd.Context(), a.client, "v1/"+name, request)
			if err != nil {
				return err
			}
			err = a.Answer(result, "", func() {
				if result.Paused {
					a.Printf("paused: %s", result.Kind)
					a.Notef("To end the pause, run: %s", a.Suggest("resume", result.Kind))
				} else {
					a.Printf("resumed: %s", result.Kind)
				}
			})
			if err != nil {
				return err
			}
			return a.checkKind(cmd.Context(), result.Kind)
		}),
	}
	addTenantFlag(cmd, &tenant)
	return cmd
}

func (a *app) switchSeries(ctx context.Context, name, kind, key, tenant string) error {
	request := wire.KindRequest{Kind: kind, Key: &key, Tenant: tenant}
	result, err := client.Post[wire.PauseResult](ctx, a.client, "v1/"+name, request)
	if err != nil {
		return a.aboutKey(err, kind, key)
	}
	return a.Answer(result, result.Outcome, func() {
		a.printSeriesOutcome(result.Outcome, kind, key, result.Series)
		switch result.Outcome {
		case action.Paused:
			a.Notef("Its occurrences are left out until you run: %s", a.Suggest("resume", kind, key))
		case action.NotFound:
			a.Notef("The key has no series, or it has ended. For the kind's series, run: %s", a.Suggest("series", kind))
		}
	})
}

// checkKind points out a slip of the finger: any name can be paused, while the kind that was meant runs on.
func (a *app) checkKind(ctx context.Context, name string) error {
	stats, err := client.Get[wire.Stats](ctx, a.client, "v1/stats", nil)
	meant := func(kind wire.KindStats) bool { return kind.Kind == name && inUse(kind) }
	if err == nil && !stats.CatchingUp && !slices.ContainsFunc(stats.Kinds, meant) {
		a.noteUnknownKind()
		return exit.ErrUnstopped
	}
	return nil
}
