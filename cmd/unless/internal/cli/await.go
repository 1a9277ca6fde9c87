package cli

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/unless/unless/action"
	"github.com/unless/unless/cmd/unless/internal/client"
	"github.com/unless/unless/cmd/unless/internal/cmdline"
	"github.com/unless/unless/cmd/unless/internal/exit"
	"github.com/unless/unless/cmd/unless/internal/terminal"
	"github.com/unless/unless/internal/wire"
)

// waiter waits for an action across long polls and connections.
type waiter struct {
	*app
	kind, key, id string
	// deadline is zero if there is none.
	deadline time.Time
}

func (a *app) awaitCommand() *cobra.Command {
	w := waiter{app: a}
	var timeout cmdline.Duration
	cmd := &cobra.Command{
		Use:   "await KIND KEY",
		Short: "Wait until an action is settled or parked, and print it with its output",
		Long: `Wait until an action is settled or parked, and print it with its output.

Without --id, wait until the key has nothing left to run, and print its latest
action. For a series, wait for the occurrence that is under way, or else the next.

Exit codes: 0 completed, 3 ended in another state or erased, 4 not done within --timeout.`,
		Example: `  unless await send mail-7 --timeout 1m
  unless await send mail-7 --json | jq -r .output.message_id`,
		Args:              takes("KIND", "KEY"),
		ValidArgsFunction: a.completeKindAndKey,
		RunE: a.remote(func(cmd *cobra.Command, args []string) error {
			if timeout.OrZero() < 0 {
				return exit.Usagef("--timeout must not be negative")
			}
			if timeout.Value != nil {
				w.deadline = time.Now().Add(timeout.OrZero())
			}
			w.kind, w.key = args[0], args[1]
			return w.report(w.wait(cmd.Context()))
		}),
	}
	cmd.Flags().StringVar(&w.id, "id", "", "the action to wait for")
	cmd.Flags().Var(&timeout, "timeout", "give up after this long, such as 30s (default: never)")
	return cmd
}

func (w *waiter) wait(ctx context.Context) (wire.AwaitResult, error) {
	result, err := w.ask(ctx, 0)
	if err != nil {
		return result, err
	}
	if result.Action == nil && w.nextWait() > 0 {
		w.Notef("No such action is on record yet. Waiting for its schedule.")
	}
	for !result.Done && w.nextWait() > 0 {
		if result, err = w.askUntilAnswered(ctx); err != nil {
			return result, err
		}
	}
	return result, nil
}

func (w *waiter) nextWait() time.Duration {
	if w.deadline.IsZero() {
		return wire.DefaultAwait
	}
	return min(max(time.Until(w.deadline), 0), wire.DefaultAwait)
}

// askUntilAnswered outlasts a restart of the server.
func (w *waiter) askUntilAnswered(ctx context.Context) (wire.AwaitResult, error) {
	for lost := false; ; lost = true {
		result, err := w.ask(ctx, w.nextWait())
		if !mayPass(err) || ctx.Err() != nil || w.nextWait() == 0 {
			return result, err
		}
		if !lost {
			w.Notef("The server is away. Trying again.")
		}
		select {
		case <-time.After(reconnectWait):
		case <-ctx.Done():
		}
	}
}

func (w *waiter) ask(ctx context.Context, wait time.Duration) (wire.AwaitResult, error) {
	query := client.Query("kind", w.kind, "key", w.key, "id", w.id, "wait", wait.String())
	result, err := client.Get[wire.AwaitResult](ctx, w.client, "v1/await", query)
	// Or an occurrence that ends between two questions would be passed over for the next.
	if result.Action != nil && result.Action.SeriesID != "" {
		w.id = result.Action.ID
	}
	return result, err
}

func (w *waiter) report(result wire.AwaitResult, err error) error {
	if problem, ok := errors.AsType[*wire.Problem](err); ok && problem.Code == wire.CodeNotFound {
		return w.Answer(wire.Result{Outcome: action.NotFound}, action.NotFound, func() {
			w.printOutcome(action.NotFound, w.kind, w.key, nil)
			w.Notef("The key has been erased.")
		})
	}
	if err != nil {
		return err
	}
	switch err := w.Answer(result, "", func() { w.print(result) }); {
	case err != nil:
		return err
	case !result.Done:
		return exit.ErrNotDone
	case result.Action.State != action.StateCompleted:
		return exit.ErrDeclined
	}
	return nil
}

func (w *waiter) print(result wire.AwaitResult) {
	switch {
	case result.Action == nil:
		w.Printf("not done: %s %s has no such action", w.kind, terminal.Word(w.key))
		return
	case !result.Done:
		w.Printf("not done: %s", describe(*result.Action))
	default:
		w.Printf("done: %s", describe(*result.Action))
	}
	if result.Action.LastError != "" && !recovered(*result.Action) {
		w.Printf("error: %s", result.Action.LastError)
	}
	switch {
	case result.OutputWithheld:
		w.Notef("The action has an output, which only a token with the role read may see.")
	case result.OutputEncrypted:
		w.Notef("The action has an output, which the server cannot decrypt.")
	case len(result.Output) > 0 && string(result.Output) != "null":
		w.Printf("output: %s", result.Output)
	}
}
