package cli

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/unless/unless/action"
	"github.com/unless/unless/cmd/unless/internal/client"
	"github.com/unless/unless/cmd/unless/internal/exit"
	"github.com/unless/unless/cmd/unless/internal/phrase"
	"github.com/unless/unless/cmd/unless/internal/terminal"
	"github.com/unless/unless/internal/wire"
)

const (
	noWaitUsage = "with --tag or --tenant, print the operation's id and do not wait until it is done"

	// The wait between two questions about an operation doubles from the first to the longest.
	firstPoll   = 20 * time.Millisecond
	longestPoll = time.Second
)

func (a *app) operationCommand() *cobra.Command {
	var noWait bool
	cmd := &cobra.Command{
		Use:               "operation ID",
		Short:             "Wait for a cancel or an erase by tag or tenant, and show its outcomes",
		Args:              takes("ID"),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.remote(func(cmd *cobra.Command, args []string) error {
			operation, err := a.getOperation(cmd.Context(), args[0])
			if problem, ok := errors.AsType[*wire.Problem](err); ok && problem.Code == wire.CodeNotFound {
				return a.Answer(wire.Result{Outcome: action.NotFound}, action.NotFound, func() {
					a.Printf("%s: operation %s", action.NotFound, terminal.Word(args[0]))
					a.Notef("No operation has that id, or its retention has ended.")
				})
			} else if err != nil {
				return err
			}
			return a.followOperation(cmd.Context(), operation, noWait)
		}),
	}
	cmd.Flags().BoolVar(&noWait, "no-wait", false, "print how far it has come, and do not wait until it is done")
	return cmd
}

func (a *app) getOperation(ctx context.Context, id string) (wire.Operation, error) {
	return client.Get[wire.Operation](ctx, a.client, "v1/operation", client.Query("id", id))
}

// startOperation posts a request that does not wait, so that the id is known before anything can be interrupted.
func (a *app) startOperation(ctx context.Context, route string, request any, noWait bool) error {
	operation, err := client.Post[wire.Operation](ctx, a.client, route, request)
	switch problem, _ := errors.AsType[*wire.Problem](err); {
	case problem != nil && !problem.IssuedAt.IsZero():
		return exit.WithHint(err, "It is safe to repeat the command with --issued-at %s.",
			phrase.ExactInstant(problem.IssuedAt))
	case errors.Is(err, client.ErrNoAnswer):
		return exit.WithHint(err,
			"It may have begun. You can repeat the command, which then also covers what was scheduled in between.")
	case err != nil:
		return err
	}
	if !operation.Done && !noWait {
		a.Notef("Operation %s has begun. It finishes even if you interrupt this command.", terminal.Word(operation.ID))
	}
	return a.followOperation(ctx, operation, noWait)
}

func (a *app) followOperation(ctx context.Context, operation wire.Operation, noWait bool) (err error) {
	again := a.Suggest("operation", operation.ID)
	if !noWait {
		if operation, err = a.awaitOperation(ctx, operation); err != nil {
			return exit.WithHint(err, "The operation goes on without this command. To follow it, run: %s", again)
		}
	}
	outcomes := exit.Tally(operation.Outcomes)
	err = a.Answer(operation, "", func() {
		if !operation.Done {
			a.Printf("running: operation %s: %s", terminal.Word(operation.ID), describeSoFar(outcomes))
			a.Notef("To follow it, run: %s", again)
			return
		}
		a.Printf("done: operation %s: %s", terminal.Word(operation.ID), cmp.Or(outcomes.String(), "nothing matched"))
	})
	if err != nil || !operation.Done {
		return err
	}
	if len(outcomes) == 0 {
		return exit.ErrUnstopped
	}
	a.noteStopped(outcomes)
	if outcomes[action.Spared] > 0 && !a.AsJSON {
		a.Notef("The actions that are spared share a key with what was erased, but the erase does not cover them.")
	}
	return outcomes.Verdict()
}

// awaitOperation asks until the operation is done. Once it has taken a while, each change of its counts is printed.
func (a *app) awaitOperation(ctx context.Context, operation wire.Operation) (_ wire.Operation, err error) {
	shown := ""
	for wait := firstPoll; !operation.Done; wait = min(2*wait, longestPoll) {
		if progress := describeSoFar(operation.Outcomes); wait == longestPoll && progress != shown {
			a.Notef("running: %s", progress)
			shown = progress
		}
		select {
		case <-ctx.Done():
			return operation, ctx.Err()
		case <-time.After(wait):
		}
		if operation, err = a.getOperation(ctx, operation.ID); err != nil {
			return operation, err
		}
	}
	return operation, nil
}

func describeSoFar(outcomes exit.Tally) string {
	return cmp.Or(outcomes.String(), "no outcome") + " so far"
}

// issuedAfter reports whether a command with the stamp would leave something alone. A zero stamp means now.
func issuedAfter(issuedAt, stamp time.Time) bool { return !stamp.IsZero() && issuedAt.After(stamp) }
