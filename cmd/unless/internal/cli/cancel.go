package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/unless/unless/action"
	"github.com/unless/unless/cmd/unless/internal/client"
	"github.com/unless/unless/cmd/unless/internal/exit"
	"github.com/unless/unless/cmd/unless/internal/terminal"
	"github.com/unless/unless/internal/wire"
)

func (a *app) cancelCommand() *cobra.Command {
	var (
		request  wire.CancelRequest
		issuedAt string
		many     bulk
		noWait   bool
	)
	cmd := &cobra.Command{
		Use:   "cancel KIND KEY",
		Short: "Cancel a key's actions and series, or many by tag, tenant, kind, state and key prefix",
		Long: `Cancel a key's actions. The answer is final: "cancelled" means that the handler
never started and never will. The key's series ends too; with --id, only that
occurrence is left out. A program that declares the series again brings it back,
unless you give --seal.

With --tag or --tenant in place of a key, and at most --kind beside it, start an
operation that cancels every action and series that matches. It finishes even
if this command is interrupted.

With any other mix of filters in place of a key, the server cancels the waiting
actions that match; with --force, also the started, retrying and parked ones.
The series that match end, unless you give --error, a range of fire times, or a
--state that leaves out waiting. With no kind, tag, tenant, key prefix or error,
you are asked to type a confirmation, or must give --yes.

The exit code is 3 if nothing matched, or if something that matches will still run.`,
		Example: `  unless cancel expire res-42 --reason paid
  unless cancel --tag patient:7
  unless cancel --kind launch --key-prefix spring- --dry-run`,
		Args:              many.checkArguments("id", "item", "seal"),
		ValidArgsFunction: a.completeKindAndKey,
		RunE: a.remote(func(cmd *cobra.Command, args []string) (err error) {
			if request.IssuedAt, err = many.times.Read("issued-at", issuedAt); err != nil {
				return err
			}
			if err = checkItemFlag(cmd, request.Item); err != nil {
				return err
			}
			if noWait && (len(args) == 2 || !many.isSelector()) {
				return exit.Usagef("--no-wait needs one of --tag and --tenant, " +
					"with no KEY and no other filter than --kind")
			}
			if len(args) < 2 {
				return a.cancelMany(cmd.Context(), many, request, noWait)
			}
			request.Kind, request.Key, request.Tenant = args[0], args[1], many.tenant
			return a.cancel(cmd.Context(), request)
		}),
	}
	flags := cmd.Flags()
	flags.StringVar(&request.ID, "id", "", "cancel this action alone")
	flags.StringVar(&request.Item, "item", "", "withdraw the item with this `id` from the key's digest, and nothing else")
	flags.StringVar(&issuedAt, "issued-at", "", "the `time` at which the user gave the command (default now)")
	flags.BoolVar(&request.Force, "force", false, "also stop actions that have fired, are running or are parked")
	flags.BoolVar(&request.Seal, "seal", false,
		"also cancel what is scheduled for the key later; a series stays ended until the key is erased")
	flags.StringVar(&request.Reason, "reason", "", "why, for the key's history")
	flags.BoolVar(&noWait, "no-wait", false, noWaitUsage)
	flags.BoolVar(&a.yes, "yes", false, "confirm a cancel of many that has no --kind, --tag, --tenant or --key-prefix")
	a.addBulkFlags(cmd, &many, append([]action.State{action.StateWaiting}, stoppableStates()...))
	return cmd
}

// stoppableStates are those that a cancel changes only with force.
func stoppableStates() []action.State {
	return []action.State{action.StateStarted, action.StateRetrying, action.StateFailed, action.StateCompensationFailed}
}

func (a *app) printWillRun(result wire.CancelResult) {
	if result.WillRun {
		a.Printf("will run: yes, or it already has")
	} else {
		a.Printf("will run: no")
	}
}

func (a *app) cancel(ctx context.Context, request wire.CancelRequest) error {
	result, err := client.Post[wire.CancelResult](ctx, a.client, "v1/cancel", request)
	if err != nil {
		return a.aboutKey(err, request.Kind, request.Key)
	}
	if request.Item != "" {
		return a.answerWithdrawal(request, result)
	}
	err = a.Answer(result, result.Outcome, func() {
		skipped, outcomes := false, exit.Tally{}
		for _, answer := range result.Actions {
			a.printOutcome(answer.Outcome, request.Kind, request.Key, answer.Action)
			isOccurrence := answer.Action != nil && answer.Action.SeriesID != ""
			if isOccurrence && request.ID != "" && answer.Outcome == action.Cancelled {
				skipped = true
			}
			outcomes[answer.Outcome]++
			a.offerStop(answer)
		}
		if len(result.Actions) == 0 {
			a.printOutcome(result.Outcome, request.Kind, request.Key, nil)
		}
		if result.SeriesEnded {
			a.Printf("ended: the series of %s %s", request.Kind, terminal.Word(request.Key))
		} else if len(result.Actions)+len(result.Spared) == 0 && !result.WillRun {
			a.Notef("There was nothing to cancel, so check the kind and the key. " +
				"The cancel is remembered, in case a schedule is still on its way.")
		}
		if skipped {
			a.Notef("That was one occurrence. To end its series, run: %s", a.Suggest("cancel", request.Kind, request.Key))
		}
		a.noteStopped(outcomes)
		for _, spared := range result.Spared {
			a.printSparedByCancel(request, spared)
		}
		a.printWillRun(result)
	})
	if result.SeriesEnded && !request.Seal {
		a.noteIfComesBack(ctx, request.Kind, request.Key)
	}
	if err != nil {
		return err
	}
	return a.checkKeyStopped(ctx, request, result)
}
