package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/unless/unless/cmd/unless/internal/client"
	"github.com/unless/unless/cmd/unless/internal/exit"
	"github.com/unless/unless/cmd/unless/internal/phrase"
	"github.com/unless/unless/internal/wire"
)

// confirmAll is what a person types to cancel in every kind.
const confirmAll = "cancel all"

// bulkCancel cancels the actions that match, and ends the series that match.
type bulkCancel struct {
	*app
	bulk
	command wire.BulkRequest
}

func (a *app) cancelMany(ctx context.Context, many bulk, template wire.CancelRequest, noWait bool) (err error) {
	c := bulkCancel{app: a, bulk: many, command: many.request(wire.BulkRequest{
		Command: wire.BulkCancel, IssuedAt: template.IssuedAt, Force: template.Force, Reason: template.Reason, All: a.yes,
	})}
	if many.isSelector() && !many.dryRun && (noWait || a.AsJSON || !c.canItemize(ctx)) {
		err = c.operate(ctx, noWait)
	} else {
		err = c.run(ctx)
	}
	if err == nil || errors.Is(err, exit.ErrDeclined) {
		c.noteThoseComingBack(ctx)
	}
	return err
}

// canItemize reports whether a bulk command can start the operation, and so say what became of each match.
// That needs a token that may read, and a search first, which must not keep a cancel waiting for long.
func (c bulkCancel) canItemize(ctx context.Context) bool {
	counts, ok := c.countQuickly(ctx, c.command)
	return ok && counts.Durable && counts.Total > 0
}

func (c bulkCancel) run(ctx context.Context) error {
	// A parked action will not run, so it stands against the cancel only if the filter is about such actions,
	// or if an operation answers too_late for it.
	forcible := []wire.LeftCause{wire.LeftNeedsForce}
	if len(c.states) > 0 || c.errorID != "" || c.isSelector() {
		forcible = append(forcible, wire.LeftParked)
	}
	end, err := c.runBulk(ctx, c.command)
	if problem, ok := errors.AsType[*wire.Problem](err); ok && problem.Field == "all" {
		if c.command, err = c.confirmEveryKind(ctx); err == nil {
			end, err = c.runBulk(ctx, c.command)
		}
	}
	if err != nil {
		return err
	}
	if hasCause(end, wire.LeftNeedsForce, wire.LeftParked) {
		c.offerForce()
	}
	changed := end.Cancelled + end.Stopped + end.Ended
	unstopped := hasCause(end, forcible...) || hasCause(end, wire.LeftLater, wire.LeftReplaced, wire.LeftSeriesGoesOn)
	if !c.dryRun && (changed == 0 || unstopped) {
		return exit.ErrUnstopped
	}
	return nil
}

func (c bulkCancel) offerForce() {
	if !c.AsJSON {
		c.Notef("To stop all that match and have not ended, add --force: %s", c.suggestAgain("--force"))
	}
}

// confirmEveryKind shows the counts, and returns the command for just those if the user types the words.
func (c bulkCancel) confirmEveryKind(ctx context.Context) (wire.BulkRequest, error) {
	command := c.command
	if !c.asks() {
		return command, exit.Usagef("with no --kind, --tag, --tenant or --key-prefix, this cancels in every kind; " +
			"look at --dry-run, and then add --yes")
	}
	dryRun := command
	dryRun.DryRun = true
	counts, err := c.client.Bulk(ctx, dryRun, nil)
	switch {
	case err != nil:
		return command, err
	case counts.Unfinished != "":
		return command, fmt.Errorf("the matches could not be counted: %s", counts.Unfinished)
	}
	c.Notef("This reaches every kind, and cannot be taken back. It would cancel %s, stop %d, end %d series and leave %d.",
		phrase.Count(counts.Cancelled, "action"), counts.Stopped, counts.Ended, counts.Left)
	command.All, command.AsOf = true, counts.AsOf
	return command, c.askFor(ctx, fmt.Sprintf("Type %q to go ahead: ", confirmAll), confirmAll)
}

// operate goes straight to the operation, whose id it can print at once, and which needs no token that may read.
func (c bulkCancel) operate(ctx context.Context, noWait bool) error {
	err := c.startOperation(ctx, "v1/cancel/all", wire.CancelAllRequest{
		Tag: c.tag, Tenant: c.tenant, Kind: c.kind,
		IssuedAt: c.command.IssuedAt, Force: c.command.Force, Reason: c.command.Reason,
	}, noWait)
	foundNothing := errors.Is(err, exit.ErrUnstopped)
	if errors.Is(err, exit.ErrDeclined) && !foundNothing && !c.command.Force {
		c.offerForce()
	}
	// An operation with no stamp answers for all that was there, so it needs no second look.
	if !noWait && !c.command.IssuedAt.IsZero() && (err == nil || foundNothing) {
		return cmp.Or(c.checkNoneSpared(ctx), err)
	}
	return err
}

// checkNoneSpared names one that the stamp has spared. An operation's outcomes say nothing of those.
func (c bulkCancel) checkNoneSpared(ctx context.Context) error {
	dryRun := c.command
	dryRun.DryRun, dryRun.Each = true, true
	end, err := c.client.Bulk(ctx, dryRun, func(line wire.BulkItemLine) error {
		switch {
		case line.Cause != wire.LeftLater, line.Action != nil && line.Action.State.Parked():
			return nil
		case line.Action == nil:
			c.noteSeriesGoesOn(line.Kind, line.Key)
		default:
			c.Notef("%s. It was issued after --issued-at, so it will still run, as will any other such action.",
				describe(*line.Action))
		}
		return exit.ErrUnstopped
	})
	switch {
	case client.IsForbidden(err):
		c.Notef("The token may not read, so it is not known whether --issued-at spared an action.")
		return exit.ErrUnstopped
	case err == nil && end.Unfinished != "":
		return fmt.Errorf("it is not known whether --issued-at spared an action: %s", end.Unfinished)
	case err == nil && end.CatchingUp:
		return errIndexBehind
	}
	return err
}
