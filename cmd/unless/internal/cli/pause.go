package cli

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/unless/unless/action"
	"github.com/unless/unless/cmd/unless/internal/client"
	"github.com/unless/unless/cmd/unless/internal/cmdline"
	"github.com/unless/unless/cmd/unless/internal/exit"
	"github.com/unless/unless/cmd/unless/internal/phrase"
	"github.com/unless/unless/cmd/unless/internal/terminal"
	"github.com/unless/unless/internal/wire"
)

func (a *app) pauseCommand() *cobra.Command {
	var length cmdline.Duration
	cmd := a.switchCommand("pause", "Pause a kind in every worker, or a key's countdown or series", &length)
	cmd.Example += "\n  unless pause expire res-42 --for 10m"
	cmd.Flags().Var(&length, "for", "stop the countdown of the key's waiting actions, for at most this long")
	return cmd
}

func (a *app) resumeCommand() *cobra.Command {
	cmd := a.switchCommand("resume", "End the pause of a kind, or of a key's countdown or series", &cmdline.Duration{})
	cmd.Flags().Lookup("tenant").Usage = "end this tenant's wait after a Retry-After; with a KEY, " + keyTenantUsage
	return cmd
}

func (a *app) switchCommand(name, short string, length *cmdline.Duration) *cobra.Command {
	var times cmdline.Times
	var tenant, issuedAt string
	cmd := &cobra.Command{
		Use: name + " KIND [KEY]",
		Long: short + `.

What falls due while a kind is paused runs when it is resumed. The occurrences that
fall due while a series is paused are left out. A countdown that is paused goes on with
the time that was left, at the resume or at the end of --for.`,
		Short:   short,
		Example: "  unless " + name + " expire\n  unless " + name + " report clinic-7",
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) < 1 || len(args) > 2 {
				return fmt.Errorf("%s takes KIND, or KIND and KEY, but got %s", name, phrase.Count(len(args), "argument"))
			}
			if len(args) == 1 && tenant != "" && name == "pause" {
				return fmt.Errorf("--tenant needs a KEY, as %s without one is for every tenant of the kind", name)
			}
			if flag := firstGiven(cmd, "for", "issued-at"); len(args) == 1 && flag != "" {
				return fmt.Errorf("--%s needs a KEY, as a kind is paused from now until it is resumed", flag)
			}
			return nil
		},
		ValidArgsFunction: a.completeKindAndKey,
		RunE: a.remote(func(cmd *cobra.Command, args []string) error {
			if len(args) == 2 {
				stamp, err := times.Read("issued-at", issuedAt)
				if err != nil {
					return err
				}
				request := wire.KindRequest{Kind: args[0], Key: &args[1], Tenant: tenant, IssuedAt: stamp, For: length.Value}
				return a.switchKey(cmd.Context(), name, request)
			}
			return a.switchKind(cmd.Context(), name, wire.KindRequest{Kind: args[0], Tenant: tenant})
		}),
	}
	cmd.Flags().StringVar(&issuedAt, "issued-at", "", "the `time` at which the countdown stops or goes on (default now)")
	times.AddTo(cmd)
	addTenantFlag(cmd, &tenant)
	return cmd
}

func (a *app) switchKind(ctx context.Context, name string, request wire.KindRequest) error {
	result, err := client.Post[wire.PauseResult](ctx, a.client, "v1/"+name, request)
	if err != nil {
		return err
	}
	err = a.Answer(result, result.Outcome, func() {
		switch {
		case request.Tenant != "":
			a.Printf("%s: the wait of the tenant %s in %s", result.Outcome, terminal.Word(request.Tenant), result.Kind)
		case result.Paused:
			a.Printf("paused: %s", result.Kind)
			a.Notef("To end the pause, run: %s", a.Suggest("resume", result.Kind))
		default:
			a.Printf("resumed: %s", result.Kind)
		}
		a.noteNext(result.Next)
	})
	if err != nil {
		return err
	}
	return a.checkKind(ctx, result.Kind)
}

func (a *app) switchKey(ctx context.Context, name string, request wire.KindRequest) error {
	kind, key := request.Kind, *request.Key
	result, err := client.Post[wire.PauseResult](ctx, a.client, "v1/"+name, request)
	if err != nil {
		return a.aboutKey(err, kind, key)
	}
	err = a.Answer(result, result.Outcome, func() {
		if result.Series != nil || len(result.Actions) == 0 {
			a.printSeriesOutcome(result.Outcome, kind, key, result.Series)
		}
		for _, about := range result.Actions {
			a.printOutcome(result.Outcome, kind, key, &about)
		}
		a.explainSwitch(result)
		a.noteNext(result.Next)
	})
	if err == nil && result.Outcome == action.Registered {
		return exit.ErrUnstopped
	}
	return err
}

func (a *app) explainSwitch(result wire.PauseResult) {
	resume := a.Suggest("resume", result.Kind, result.Key)
	paused := slices.IndexFunc(result.Actions, func(about wire.Action) bool { return !about.PausedUntil.IsZero() })
	switch {
	case paused >= 0:
		a.Notef("The countdown goes on at %s, or when you run: %s", describeTime(result.Actions[paused].PausedUntil), resume)
	case result.Paused:
		a.Notef("Its occurrences are left out until you run: %s", resume)
	case result.Outcome == action.Registered:
		a.Notef("The key has no action that waits. The command is remembered, in case a schedule is on its way.")
	case result.Outcome == action.Stale:
		a.Notef("The stamp is older than what the key remembers, so nothing changed.")
	case result.Outcome == action.NotFound:
		a.Notef("The key has no series, or it has ended. For the kind's series, run: %s", a.Suggest("series", result.Kind))
	}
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
