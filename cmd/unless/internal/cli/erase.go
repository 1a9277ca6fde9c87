package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/unless/unless/action"
	"github.com/unless/unless/cmd/unless/internal/client"
	"github.com/unless/unless/cmd/unless/internal/cmdline"
	"github.com/unless/unless/internal/wire"
)

func (a *app) eraseCommand() *cobra.Command {
	var (
		many     bulk
		times    cmdline.Times
		issuedAt string
		noWait   bool
	)
	cmd := &cobra.Command{
		Use:   "erase KIND KEY",
		Short: "Cancel what waits on a key, and remove its history and payloads for good",
		Long: `Cancel what waits on a key, and remove its history and payloads for good.

With --issued-at, what was issued after that time is spared.

With --tag or --tenant in place of a key, start an operation that erases the actions
and series that match, and the history of their keys. It stops those that are
running. The live and parked actions that do not match are spared. The operation
finishes even if this command is interrupted.`,
		Example: `  unless erase remind patient-7
  unless erase --tag patient:7 --dry-run`,
		Args:              many.checkEraseArguments,
		ValidArgsFunction: a.completeKindAndKey,
		RunE: a.remote(func(cmd *cobra.Command, args []string) error {
			stamp, err := times.Read("issued-at", issuedAt)
			if err != nil {
				return err
			}
			if len(args) == 2 {
				request := wire.EraseRequest{Kind: args[0], Key: args[1], Tenant: many.tenant, IssuedAt: stamp}
				return a.erase(cmd.Context(), request)
			}
			if many.dryRun {
				return a.previewErase(cmd.Context(), many.filter, stamp)
			}
			request := wire.EraseAllRequest{Tag: many.tag, Tenant: many.tenant, Kind: many.kind, IssuedAt: stamp}
			return a.startOperation(cmd.Context(), "v1/erase/all", request, noWait)
		}),
	}
	many.addLabelFlags(cmd, "every action and series")
	allowTenantWithKey(cmd)
	flags := cmd.Flags()
	flags.StringVar(&many.kind, "kind", "", "with --tag or --tenant, only keys of this kind")
	flags.StringVar(&issuedAt, "issued-at", "", "the `time` at which the user gave the command (default now)")
	flags.BoolVar(&many.dryRun, "dry-run", false, "list what would go and what would be spared, and change nothing")
	flags.BoolVar(&noWait, "no-wait", false, noWaitUsage)
	cmdline.Complete(cmd, "kind", a.completeKind)
	times.AddTo(cmd)
	return cmd
}

// checkEraseArguments takes KIND KEY, or else a selector. A kind alone never erases anything.
func (b *bulk) checkEraseArguments(cmd *cobra.Command, args []string) error {
	forMany := firstGiven(cmd, "tag", "kind", "dry-run", "no-wait")
	switch {
	case forMany == "" && (len(args) > 1 || !cmd.Flags().Changed("tenant")):
		return takes("KIND", "KEY")(cmd, args)
	case len(args) > 1:
		return fmt.Errorf("--%s is for many keys, so it cannot go with a KEY", forMany)
	case !b.isSelector():
		return errors.New("erase takes KIND and KEY, or else exactly one of --tag and --tenant, which must not be empty")
	}
	return b.takeKindOfMany(args)
}

func (a *app) erase(ctx context.Context, request wire.EraseRequest) error {
	result, err := client.Post[wire.EraseResult](ctx, a.client, "v1/erase", request)
	if err != nil {
		return a.aboutKey(err, request.Kind, request.Key)
	}
	return a.Answer(result, result.Outcome, func() {
		a.printOutcome(result.Outcome, request.Kind, request.Key, result.Action)
		if result.Outcome == action.TooLate {
			a.Notef("An action is under way. Erase the key once that has ended. For the key's history, run: %s",
				a.Suggest("show", request.Kind, request.Key))
			a.offerStop(wire.Result{Outcome: result.Outcome, Action: result.Action})
		}
		for _, spared := range result.Spared {
			a.printOutcome(action.Spared, request.Kind, request.Key, &spared)
		}
		if len(result.Spared) > 0 {
			a.Notef("What was issued after the erase is spared, with its payload. To erase that too, run: %s",
				a.Suggest(withTenant("erase", request.Tenant), request.Kind, request.Key))
		}
	})
}
