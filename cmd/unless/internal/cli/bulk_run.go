package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/unless/unless/cmd/unless/internal/client"
	"github.com/unless/unless/cmd/unless/internal/cmdline"
	"github.com/unless/unless/cmd/unless/internal/exit"
	"github.com/unless/unless/cmd/unless/internal/terminal"
	"github.com/unless/unless/internal/wire"
)

var errIndexBehind = exit.WithHint(
	errors.New("the server's index is still catching up with the log, so some actions may have been missed"),
	"Run the command again in a moment.")

// request adds the filter to a command.
func (b bulk) request(command wire.BulkRequest) wire.BulkRequest {
	command.Filter = wire.BulkFilter(b.query())
	if len(b.states) > 0 {
		command.Filter["state"] = cmdline.Words(b.states)
	}
	command.DryRun = b.dryRun
	return command
}

// runBulk has the server carry a command out, and prints its lines as they come.
func (a *app) runBulk(ctx context.Context, request wire.BulkRequest) (wire.BulkReport, error) {
	request.Each = true
	// The report begins with the first line, so that a refusal prints no half of a JSON object.
	report := sync.OnceValue(func() *bulkReport { return a.beginReport(request.DryRun) })
	end, err := a.client.Bulk(ctx, request, func(line wire.BulkItemLine) error {
		return report().addLine(line)
	})
	if end.ID == "" {
		return end, err
	}
	report().causes, report().next = end.Causes, end.Next
	if err != nil {
		return end, a.afterBrokenRun(ctx, end, cmp.Or(err, report().end()))
	}
	if err := report().end(); err != nil {
		return end, err
	}
	if end.Operation != "" && end.Unfinished == "" && !a.AsJSON {
		a.Printf("done: operation %s", terminal.Word(end.Operation))
	}
	a.noteStopped(report().outcomes)
	a.noteNext(end.Next)
	switch {
	case end.Unfinished != "":
		return end, errors.New(end.Unfinished)
	case end.Errors > 0:
		return end, exit.WithHint(fmt.Errorf("%d could not be changed; the first was %s", end.Errors, end.FirstError),
			"Run the command again for those.")
	case end.CatchingUp:
		return end, errIndexBehind
	}
	return end, nil
}

// countQuickly makes a dry run, and reports whether that gave whole counts without holding the command up.
func (a *app) countQuickly(ctx context.Context, request wire.BulkRequest) (counts wire.BulkReport, ok bool) {
	ctx, cancel := context.WithTimeout(ctx, adviceTimeout)
	defer cancel()
	request.DryRun = true
	counts, err := a.client.Bulk(ctx, request, nil)
	return counts, err == nil && counts.Unfinished == "" && !counts.CatchingUp
}

// afterBrokenRun stops the run if the user has interrupted it, and says what becomes of it.
func (a *app) afterBrokenRun(ctx context.Context, last wire.BulkReport, err error) error {
	if last.DryRun {
		return exit.WithHint(err, "The list is not complete. Run the command again.")
	}
	if last.Operation != "" {
		return exit.WithHint(err, "The operation goes on without this command. To follow it, run: %s",
			a.Suggest("operation", last.Operation))
	}
	if ctx.Err() != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), adviceTimeout)
		defer cancel()
		_, stopErr := client.Post[wire.Status](ctx, a.client, "v1/bulk/stop", wire.BulkStopRequest{ID: last.ID})
		if stopErr == nil {
			return exit.WithHint(err, "It stopped part of the way, perhaps after more than is listed. "+
				"Run the command again for the rest.")
		}
	}
	return exit.WithHint(err, "The server goes on with it, unless it has stopped. To see what is left, run: %s",
		a.suggestAgain("--dry-run"))
}

func (r *bulkReport) addLine(line wire.BulkItemLine) error {
	switch {
	case line.Error != "":
		r.Notef("failed: %s %s: %s", line.Kind, terminal.Word(line.Key), line.Error)
	case line.Action != nil && r.dryRun && line.Cause == "":
		return r.add(*line.Action, wire.Result{Outcome: matched, Action: line.Action})
	case line.Action != nil:
		return r.add(*line.Action, wire.Result{Outcome: line.Outcome, Action: line.Action})
	case line.Cause == "":
		r.addSeries(line.Kind, line.Key)
	case line.Cause == wire.LeftSeriesGoesOn:
		r.Notef("The series of %s %s will still run in the range. To skip a time, add --at to: %s",
			line.Kind, terminal.Word(line.Key), r.Suggest("skip", line.Kind, line.Key))
	case line.Cause != wire.LeftEnded:
		r.noteSeriesGoesOn(line.Kind, line.Key)
	}
	return nil
}

func hasCause(report wire.BulkReport, causes ...wire.LeftCause) bool {
	return slices.ContainsFunc(report.Causes, func(left wire.BulkLeft) bool { return slices.Contains(causes, left.Cause) })
}
