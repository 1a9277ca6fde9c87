package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/unless/unless/action"
	"github.com/unless/unless/cmd/unless/internal/client"
	"github.com/unless/unless/internal/api/wire"
)

func (a *app) eraseCommand() *cobra.Command {
	var (
		many     bulk
		times    timeFlags
		issuedAt string
		noWait   bool
	)
	cmd := &cobra.Command{
		Use:   "erase KIND KEY",
		Short: "Cancel what waits on a key, and remove its history and payloads for good",
		Long: `Cancel what waits on a key, and remove its history and payloads for good.

With --tag or --tenant in place of a key, start an operation that erases every key
that has a matching action. Each key goes whole, with its other actions too, and
what is running is stopped. The operation finishes even if this command is
interrupted.`,
		Example: `  unless erase remind patient-7
  unless erase --tag patient:7 --dry-run`,
		Args:              many.checkEraseArguments,
		ValidArgsFunction: a.completeKindAndKey,
		RunE: a.remote(func(cmd *cobra.Command, args []string) error {
			if len(args) == 2 {
				return a.erase(cmd.Context(), args[0], args[1])
			}
			stamp, err := times.read("issued-at", issuedAt)
			if err != nil {
				return err
			}
			if many.dryRun {
				return a.previewErase(cmd.Context(), many, stamp)
			}
			request := wire.EraseAllRequest{Tag: many.tag, Tenant: many.tenant, Kind: many.kind, IssuedAt: stamp}
			return a.startOperation(cmd.Context(), "v1/erase/all", request, noWait)
		}),
	}
	many.addLabelFlags(cmd, "every key that has an action")
	flags := cmd.Flags()
	flags.StringVar(&many.kind, "kind", "", "with --tag or --tenant, only keys of this kind")
	flags.StringVar(&issuedAt, "issued-at", "", "with --tag or --tenant, the `time` at which the user gave the command (default now)")
	flags.BoolVar(&many.dryRun, "dry-run", false, "list the actions that match, and change nothing")
	flags.BoolVar(&noWait, "no-wait", false, noWaitUsage)
	completeFlag(cmd, "kind", a.completeKind)
	times.addTo(cmd)
	return cmd
}

// checkEraseArguments takes KIND KEY, or else a selector. A kind alone never erases anything.
func (b *bulk) checkEraseArguments(cmd *cobra.Command, args []string) error {
	switch name := firstGiven(cmd, "tag", "tenant", "kind", "issued-at", "dry-run", "no-wait"); {
	case name == "":
		return takes("KIND", "KEY")(cmd, args)
	case len(args) > 1:
		return fmt.Errorf("--%s is for many keys, so it cannot go with a KEY", name)
	case !b.isSelector():
		return errors.New("erase takes KIND and KEY, or else exactly one of --tag and --tenant, which must not be empty")
	}
	return b.takeKind(args)
}

func (a *app) erase(ctx context.Context, kind, key string) error {
	result, err := client.Post[wire.Result](ctx, a.client, "v1/erase", wire.KeyRequest{Kind: kind, Key: key})
	return a.answerFor(kind, key, result, err, advice{
		action.TooLate: "An action is under way. Erase the key once that has ended.",
	})
}

func (a *app) previewErase(ctx context.Context, many bulk, stamp time.Time) error {
	a.notef("Each of these keys would go whole, with its other actions too. So would a key whose matching action is too old to be listed.")
	return a.runBulk(ctx, many, bulkJob{
		states:    action.States(),
		leavesOut: func(listed wire.Action) bool { return issuedAfter(listed.IssuedAt, stamp) },
	})
}
