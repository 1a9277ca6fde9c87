package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/unless/unless/action"
	"github.com/unless/unless/cmd/unless/internal/client"
	"github.com/unless/unless/internal/api/wire"
)

// matched stands in for the outcome in a dry run.
const matched action.Outcome = "matched"

const indexTries = 10

// bulk picks the actions of a retry or a cancel that names no key.
type bulk struct {
	filter
	dryRun bool
}

// bulkCommand gives a command for one listed action.
type bulkCommand func(context.Context, wire.Action) (wire.Result, error)

func (a *app) addBulkFlags(cmd *cobra.Command, b *bulk, states []action.State) {
	a.addFilterFlags(cmd, &b.filter, states)
	cmd.Flags().BoolVar(&b.dryRun, "dry-run", false, "list the actions that match, and change nothing")
}

// checkArguments takes KIND KEY, or else filters. A forgotten key never means "all of the kind".
func (b *bulk) checkArguments(singleFlags ...string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		filtered := b.filter != filter{}
		switch {
		case len(args) > 2, len(args) < 2 && !filtered:
			return fmt.Errorf("%s takes KIND and KEY, or else at least one of --kind, --state and --key-prefix", cmd.Name())
		case len(args) == 2 && (filtered || b.dryRun):
			return errors.New("--kind, --state, --key-prefix and --dry-run are for many actions, so they cannot go with a KEY")
		case len(args) == 2:
			return nil
		}
		for _, name := range singleFlags {
			if cmd.Flags().Changed(name) {
				return fmt.Errorf("--%s needs KIND and KEY", name)
			}
		}
		return b.takeKind(args)
	}
}

// runBulk gives a command for each action that matches, in the given states unless --state names one.
func (a *app) runBulk(ctx context.Context, b bulk, states []action.State, command bulkCommand) error {
	if b.state != "" {
		states = []action.State{b.state}
	}
	if b.dryRun {
		command = func(_ context.Context, listed wire.Action) (wire.Result, error) {
			return wire.Result{Outcome: matched, Action: &listed}, nil
		}
	}
	behind, err := a.awaitIndex(ctx)
	if err != nil {
		return err
	}
	report := bulkReport{app: a, dryRun: b.dryRun, outcomes: tally{}}
	report.begin()
	for _, b.state = range states {
		query := b.query()
		query.Set("limit", strconv.Itoa(wire.MaxPageSize))
		err = a.eachPage(ctx, query, func(page wire.Page) (more bool, err error) {
			results, err := commandEach(ctx, page.Actions, command)
			for i, result := range results {
				if result.Outcome != "" {
					err = cmp.Or(err, report.add(page.Actions[i], result))
				}
			}
			return true, err
		})
		if err != nil {
			return withHint(cmp.Or(err, report.end()), "It stopped part of the way. Run the command again for the rest.")
		}
	}
	if err := report.end(); err != nil {
		return err
	}
	if behind {
		return withHint(errors.New("the server's index is still catching up with the log, so some actions may have been missed"),
			"Run the command again in a moment.")
	}
	return report.outcomes.verdict()
}

// awaitIndex gives the index time to take in all earlier commands. Under heavy load it may
// never, and that is no time to refuse a bulk cancel. The server itself waits in each request.
func (a *app) awaitIndex(ctx context.Context) (behind bool, err error) {
	for try := range indexTries {
		if try == 1 {
			a.notef("Waiting for the server's index to catch up with the log.")
		}
		page, err := client.Get[wire.Page](ctx, a.client, "v1/actions", query("limit", "1"))
		if err != nil || !page.CatchingUp {
			return false, err
		}
	}
	return true, nil
}

// commandEach stops at the first error, and lets the commands under way finish so that they are reported.
func commandEach(ctx context.Context, actions []wire.Action, command bulkCommand) ([]wire.Result, error) {
	results := make([]wire.Result, len(actions))
	group, failed := errgroup.WithContext(ctx)
	group.SetLimit(client.Parallelism)
	for i, listed := range actions {
		group.Go(func() (err error) {
			if err = failed.Err(); err == nil {
				results[i], err = command(ctx, listed)
			}
			return err
		})
	}
	return results, group.Wait()
}

// bulkReport prints results as they come, so that a million of them need no memory.
type bulkReport struct {
	*app
	dryRun   bool
	total    int
	outcomes tally
}

func (r *bulkReport) begin() {
	if r.asJSON {
		fmt.Fprintf(r.stdout, `{"dry_run":%t,"results":[`, r.dryRun)
	}
}

func (r *bulkReport) add(listed wire.Action, result wire.Result) error {
	r.total++
	r.outcomes[result.Outcome]++
	if !r.asJSON {
		r.printOutcome(result.Outcome, listed.Kind, listed.Key, result.Action)
		return nil
	}
	if result.Action == nil {
		result.Action = &listed
	}
	text, err := toJSON(result)
	if r.total > 1 {
		text = "," + text
	}
	fmt.Fprint(r.stdout, text)
	return err
}

func (r *bulkReport) end() error {
	switch {
	case r.asJSON:
		outcomes, err := toJSON(r.outcomes)
		fmt.Fprintf(r.stdout, `],"outcomes":%s}`+"\n", outcomes)
		return err
	case r.total == 0:
		r.printf("No action matched.")
	case r.dryRun:
		r.printf("%s matched. Nothing was changed; leave out --dry-run to go ahead.", count(r.total, "action"))
	default:
		r.printf("%s: %s", count(r.total, "action"), r.outcomes)
	}
	return nil
}
