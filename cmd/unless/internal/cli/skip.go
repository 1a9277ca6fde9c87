package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/unless/unless/action"
	"github.com/unless/unless/cmd/unless/internal/client"
	"github.com/unless/unless/cmd/unless/internal/cmdline"
	"github.com/unless/unless/cmd/unless/internal/phrase"
	"github.com/unless/unless/cmd/unless/internal/terminal"
	"github.com/unless/unless/internal/wire"
)

func (a *app) skipCommand() *cobra.Command {
	var times cmdline.Times
	var at, issuedAt, tenant string
	cmd := &cobra.Command{
		Use:   "skip KIND KEY",
		Short: "Leave out one occurrence of a series",
		Long: `Leave out one occurrence of a series. The answer is final: "cancelled" means that
it never started and never will.

Without --at it is the first occurrence from now, even if that is skipped already.
So giving the command twice does not skip two.`,
		Example: `  unless skip report clinic-7
  unless skip report clinic-7 --at '2027-12-24 02:00' --tz Europe/Berlin`,
		Args:              takes("KIND", "KEY"),
		ValidArgsFunction: a.completeKindAndKey,
		RunE: a.remote(func(cmd *cobra.Command, args []string) (err error) {
			request := wire.SkipRequest{Kind: args[0], Key: args[1], Tenant: tenant}
			if request.At, err = times.Read("at", at); err != nil {
				return err
			}
			if request.IssuedAt, err = times.Read("issued-at", issuedAt); err != nil {
				return err
			}
			return a.skip(cmd.Context(), request)
		}),
	}
	cmd.Flags().StringVar(&at, "at", "", "the occurrence's fire `time` (default the next)")
	cmd.Flags().StringVar(&issuedAt, "issued-at", "", "the `time` at which the user gave the command (default now)")
	times.AddTo(cmd)
	addTenantFlag(cmd, &tenant)
	return cmd
}

func (a *app) skip(ctx context.Context, request wire.SkipRequest) error {
	result, err := client.Post[wire.SkipResult](ctx, a.client, "v1/skip", request)
	if err != nil {
		return a.aboutKey(err, request.Kind, request.Key)
	}
	return a.Answer(result, result.Outcome, func() {
		if result.Action != nil || result.At.IsZero() {
			a.printOutcome(result.Outcome, request.Kind, request.Key, result.Action)
		} else {
			a.Printf("%s: %s %s at %s (%s)",
				result.Outcome, request.Kind, terminal.Word(request.Key), phrase.ExactInstant(result.At),
				phrase.Relative(result.At))
		}
		show := a.Suggest("show", request.Kind, request.Key)
		switch {
		case result.Outcome == action.TooLate && result.Action == nil:
			a.Notef("It was already due. For the key's history, run: %s", show)
		case result.Outcome == action.TooLate:
			a.Notef("It has fired. For the key's history, run: %s", show)
			a.offerStop(wire.Result{Outcome: result.Outcome, Action: result.Action})
		case result.Outcome != action.NotFound:
		case request.At.IsZero():
			a.Notef("The key has no series with an occurrence to come. For its history, run: %s", show)
		default:
			a.Notef("No occurrence is due at that time, so nothing was skipped. The time is remembered, "+
				"in case a series is still on its way. "+
				"For the coming times, run: %s", show)
		}
	})
}
