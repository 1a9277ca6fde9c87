package cli

import (
	"context"
	"slices"

	"github.com/spf13/cobra"

	"github.com/unless/unless/action"
	"github.com/unless/unless/cmd/unless/internal/client"
	"github.com/unless/unless/cmd/unless/internal/exit"
	"github.com/unless/unless/cmd/unless/internal/phrase"
	"github.com/unless/unless/internal/wire"
)

func (a *app) retryCommand() *cobra.Command {
	var request wire.RetryRequest
	var many bulk
	var skipSuperseded bool
	cmd := &cobra.Command{
		Use:   "retry KIND KEY",
		Short: "Retry a failed action, or many by kind, state, key prefix, tag and tenant",
		Long: `Put a parked action back, with fresh attempts.

With --kind, --state, --key-prefix, --tag, --tenant or --error in place of a key,
retry every parked action that matches.

With --now, also end a backoff or a snooze. For many, that takes in the retrying
actions; for undos that wait, give --state compensating. It ends any Retry-After
of the action's kind or tenant too, which releases all that this held back.

A parked action is superseded once a later replace or debounce of its key has
started. A retry would undo what that one did, so it takes --force.`,
		Example: `  unless retry expire res-42
  unless retry --kind expire --dry-run
  unless retry --kind expire --now`,
		Args:              many.checkArguments("id"),
		ValidArgsFunction: a.completeKindAndKey,
		RunE: a.remote(func(cmd *cobra.Command, args []string) error {
			if skipSuperseded && request.Force {
				return exit.Usagef("give only one of --force and --skip-superseded")
			}
			if len(args) < 2 {
				return a.retryMany(cmd.Context(), many, request.Now, request.Force)
			}
			request.Kind, request.Key, request.Tenant = args[0], args[1], many.tenant
			return a.retry(cmd.Context(), request, skipSuperseded)
		}),
	}
	cmd.Flags().StringVar(&request.ID, "id", "", "the action, if the key has several that can be retried")
	cmd.Flags().BoolVar(&request.Now, "now", false, "also end a backoff or a snooze at once")
	cmd.Flags().BoolVar(&request.Force, "force", false, "also retry an action that is superseded")
	cmd.Flags().BoolVar(&skipSuperseded, "skip-superseded", false, "with a KEY, exit with 0 if the action is superseded")
	cmd.Flags().Bool("yes", false, "has no effect, as a retry asks nothing")
	cmd.Flags().Lookup("yes").Hidden = true
	a.addBulkFlags(cmd, &many, append([]action.State{action.StateRetrying, action.StateCompensating}, parkedStates()...))
	return cmd
}

func (a *app) retry(ctx context.Context, request wire.RetryRequest, skipSuperseded bool) error {
	result, err := client.Post[wire.Result](ctx, a.client, "v1/retry", request)
	why := "Only a failed action can be retried."
	if request.Now {
		why = "No action has failed, or waits for its next attempt."
	}
	err = a.answerFor(request.Kind, request.Key, result, err, advice{
		action.NotFound: why,
		action.TooLate:  "Its --give-up-after has passed.",
	})
	switch {
	case err == nil && result.Outcome == action.Superseded && !skipSuperseded:
		if !a.AsJSON {
			a.Notef("A later action of its key has started, and a retry would undo that one. To retry it anyway, run: %s",
				a.suggestAgain("--force"))
		}
		return exit.ErrDeclined
	case result.Outcome == action.NotFound && !request.Now && !a.AsJSON:
		a.offerNow(ctx, request)
	case result.Outcome == action.Retried && request.Now:
		a.noteReleased()
	}
	return err
}

// offerNow points to --now if the key has an action that waits for its next attempt.
func (a *app) offerNow(ctx context.Context, request wire.RetryRequest) {
	ctx, cancel := context.WithTimeout(ctx, adviceTimeout)
	defer cancel()
	timeline, _ := a.getTimeline(ctx, request.Kind, request.Key)
	waits := func(shown wire.Action) bool {
		isMeant := request.ID == "" || shown.ID == request.ID
		return isMeant && (shown.State == action.StateRetrying || shown.State == action.StateCompensating)
	}
	if slices.ContainsFunc(timeline.Actions, waits) {
		a.Notef("To end its backoff or snooze, run: %s", a.suggestAgain("--now"))
	}
}

func parkedStates() []action.State {
	return []action.State{action.StateFailed, action.StateCompensationFailed}
}

func (a *app) retryMany(ctx context.Context, many bulk, now, force bool) error {
	for _, state := range many.states {
		if !now && !state.Parked() {
			return exit.Usagef("--state %s needs --now", state)
		}
	}
	end, err := a.runBulk(ctx, many.request(wire.BulkRequest{Command: wire.BulkRetry, Now: now, Force: force}))
	if hasCause(end, wire.LeftSuperseded) && !a.AsJSON {
		a.Notef("Only --force retries what is superseded.")
	}
	switch {
	case now && !many.dryRun && end.Retried > 0:
		a.noteReleased()
	case err == nil && !now && end.Total == 0 && len(many.states) == 0 && !a.AsJSON:
		a.offerNowForMany(ctx, many)
	}
	if err == nil && hasCause(end, wire.LeftDeadline, wire.LeftEnded, wire.LeftOtherState) {
		return exit.ErrDeclined
	}
	return err
}

// offerNowForMany points to --now if that would find what a retry without it has not.
func (a *app) offerNowForMany(ctx context.Context, many bulk) {
	counts, ok := a.countQuickly(ctx, many.request(wire.BulkRequest{Command: wire.BulkRetry, Now: true}))
	if !ok || counts.Retried == 0 {
		return
	}
	verb := "are"
	if counts.Retried == 1 {
		verb = "is"
	}
	a.Notef("None has failed, but %s %s retrying. To end the wait for the next attempt, run: %s",
		phrase.Count(counts.Retried, "action"), verb, a.suggestAgain("--now"))
}

func (a *app) noteReleased() {
	if !a.AsJSON {
		a.Notef("Any Retry-After of the kind or tenant has ended too, so the other actions that it held are released.")
	}
}
