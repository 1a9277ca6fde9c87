package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/unless/unless/action"
	"github.com/unless/unless/cmd/unless/internal/client"
	"github.com/unless/unless/cmd/unless/internal/exit"
	"github.com/unless/unless/internal/wire"
)

// matched stands in for the outcome in a dry run.
const matched action.Outcome = "matched"

const indexTries = 10

const filterFlags = "--kind, --state, --key-prefix, --tag, --tenant and --error"

var errIndexBehind = exit.WithHint(
	errors.New("the server's index is still catching up with the log, so some actions may have been missed"),
	"Run the command again in a moment.")

// bulk picks the actions of a retry or a cancel that names no key.
type bulk struct {
	filter
	dryRun bool
}

// bulkJob is what to do with the actions that match.
type bulkJob struct {
	// states are those to take unless --state names some.
	states  []action.State
	command func(context.Context, wire.Action) (bulkResult, error)
	// leavesOut, if set, picks the listed actions that get no command.
	leavesOut func(wire.Action) bool
	// isRefused, if set, tells a dry run whether the server would answer superseded.
	isRefused func(wire.Action) bool
	// endsSeries, if set, tells a dry run whether the command would end the action's series.
	endsSeries func(wire.Action) bool
	// finish, if set, runs after the last action, also in a dry run.
	finish func(context.Context, *bulkReport) error
	// needsMatch declines the command if nothing matches.
	needsMatch bool
}

// foresee stands in for the command in a dry run.
func (j bulkJob) foresee(_ context.Context, listed wire.Action) (bulkResult, error) {
	result := bulkResult{Result: wire.Result{Outcome: matched, Action: &listed}}
	if j.isRefused != nil && j.isRefused(listed) {
		result.Outcome = action.Superseded
	}
	result.seriesEnded = j.endsSeries != nil && j.endsSeries(listed)
	return result, nil
}

type bulkResult struct {
	wire.Result
	seriesEnded bool
}

func (a *app) addBulkFlags(cmd *cobra.Command, b *bulk, states []action.State) {
	a.addFilterFlags(cmd, &b.filter, states)
	allowTenantWithKey(cmd)
	b.addErrorFlag(cmd)
	cmd.Flags().BoolVar(&b.dryRun, "dry-run", false, "list the actions that match, and change nothing")
}

// checkArguments takes KIND KEY, or else filters. A forgotten key never means "all of the kind".
func (b *bulk) checkArguments(singleFlags ...string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		filters := b.query()
		if len(args) == 2 {
			filters.Del("tenant")
		}
		filtered := len(filters) > 0
		switch {
		case len(args) > 2, len(args) < 2 && !filtered:
			return fmt.Errorf("%s takes KIND and KEY, or else at least one of %s", cmd.Name(), filterFlags)
		case len(args) == 2 && (filtered || b.dryRun):
			return errors.New("--dry-run, --kind, --state, --key-prefix, --tag and --error are for many actions, " +
				"so they cannot go with a KEY")
		case len(args) == 2:
			return nil
		}
		if name := firstGiven(cmd, singleFlags...); name != "" {
			return fmt.Errorf("--%s needs KIND and KEY", name)
		}
		return b.takeKindOfMany(args)
	}
}

// takeKindOfMany refuses KIND with --tenant and no KEY, which is what a command on one key comes to if its
// variable is unset.
func (b *bulk) takeKindOfMany(args []string) error {
	if len(args) == 1 && b.tenant != "" {
		return errors.New("the KEY is missing; for all of the tenant's keys of a kind, give the kind with --kind")
	}
	return b.takeKind(args)
}

// runBulk gives a command for each action that matches.
func (a *app) runBulk(ctx context.Context, b bulk, job bulkJob) error {
	if len(b.states) > 0 {
		job.states = b.states
	}
	if b.dryRun {
		job.command = job.foresee
	}
	behind, err := a.awaitIndex(ctx)
	if err != nil {
		return err
	}
	report := a.beginReport(b.dryRun)
	if err := a.runJob(ctx, b.filter, job, report); err != nil {
		return exit.WithHint(cmp.Or(err, report.end()), "It stopped part of the way. Run the command again for the rest.")
	}
	if err := report.end(); err != nil {
		return err
	}
	a.noteStopped(report.outcomes)
	a.noteSuperseded(report.outcomes)
	if behind {
		return errIndexBehind
	}
	if job.needsMatch && report.total+len(report.ended) == 0 {
		return exit.ErrUnstopped
	}
	return report.outcomes.Verdict()
}

func (a *app) runJob(ctx context.Context, by filter, job bulkJob, report *bulkReport) error {
	for _, state := range job.states {
		by.states = []action.State{state}
		query := by.query()
		query.Set("limit", strconv.Itoa(wire.MaxPageSize))
		err := a.eachPage(ctx, query, func(page wire.Page) (more bool, err error) {
			if job.leavesOut != nil {
				page.Actions = slices.DeleteFunc(page.Actions, job.leavesOut)
			}
			results, err := client.Each(ctx, page.Actions, job.command)
			for i, listed := range page.Actions {
				if results[i].Outcome != "" {
					err = cmp.Or(err, report.add(listed, results[i].Result))
				}
				if results[i].seriesEnded {
					report.addSeries(listed.Kind, listed.Key)
				}
			}
			return true, err
		})
		if err != nil {
			return err
		}
	}
	if job.finish != nil {
		return job.finish(ctx, report)
	}
	return nil
}

// awaitIndex gives the index time to take in all earlier commands. Under heavy load it may
// never, and that is no time to refuse a bulk cancel. The server itself waits in each request.
func (a *app) awaitIndex(ctx context.Context) (behind bool, err error) {
	for try := range indexTries {
		if try == 1 {
			a.Notef("Waiting for the server's index to catch up with the log.")
		}
		page, err := client.Get[wire.Page](ctx, a.client, "v1/actions", client.Query("limit", "1"))
		if err != nil || !page.CatchingUp {
			return false, err
		}
	}
	return true, nil
}
