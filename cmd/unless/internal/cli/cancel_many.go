package cli

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"

	"github.com/unless/unless/action"
	"github.com/unless/unless/cmd/unless/internal/client"
	"github.com/unless/unless/cmd/unless/internal/exit"
	"github.com/unless/unless/internal/wire"
)

// bulkCancel cancels the actions that match, and ends the series that match.
type bulkCancel struct {
	*app
	bulk
	template wire.CancelRequest
}

func (a *app) cancelMany(ctx context.Context, many bulk, template wire.CancelRequest, noWait bool) (err error) {
	many.filter = many.withErrorStates()
	c := bulkCancel{app: a, bulk: many, template: template}
	// An operation with no stamp answers for all that was there, so it needs no second look.
	looksAgain := !many.dryRun
	if many.isSelector() && !many.dryRun {
		looksAgain = !noWait && !template.IssuedAt.IsZero()
		err = a.startOperation(ctx, "v1/cancel/all", wire.CancelAllRequest{
			Tag: many.tag, Tenant: many.tenant, Kind: many.kind, IssuedAt: template.IssuedAt, Force: template.Force,
			Reason: template.Reason,
		}, noWait)
	} else {
		err = c.run(ctx)
	}
	if err == nil || errors.Is(err, exit.ErrDeclined) {
		c.noteThoseComingBack(ctx)
	}
	foundNothing := errors.Is(err, exit.ErrUnstopped)
	if looksAgain && (err == nil || foundNothing) {
		return cmp.Or(c.checkAllStopped(ctx), err)
	}
	if errors.Is(err, exit.ErrDeclined) && !foundNothing && !template.Force && !a.AsJSON {
		a.Notef("Some have fired. To stop all that match and have not ended, add --force: %s", a.suggestAgain("--force"))
	}
	return err
}

func (c bulkCancel) run(ctx context.Context) error {
	job := bulkJob{
		states:     []action.State{action.StateWaiting},
		command:    c.cancelListed,
		endsSeries: isWaitingOccurrence,
		needsMatch: !c.dryRun,
	}
	if c.template.Force {
		job.states = append(job.states, stoppableStates()...)
	}
	switch {
	case c.isSelector():
		// Only a dry run comes here. It leaves out what the operation's stamp would not cover.
		job.leavesOut = func(listed wire.Action) bool { return issuedAfter(listed.IssuedAt, c.template.IssuedAt) }
		job.finish = c.endRemainingSeries
	case c.hasLabel():
		job.leavesOut = isWaitingOccurrence
		if len(c.states) == 0 || slices.Contains(c.states, action.StateWaiting) {
			job.finish = c.endLabelledSeries
		}
	case len(c.states) == 0:
		job.finish = c.endRemainingSeries
	}
	return c.runBulk(ctx, c.bulk, job)
}

func isWaitingOccurrence(listed wire.Action) bool {
	return listed.SeriesID != "" && listed.State == action.StateWaiting
}

// cancelListed goes by id, so that the key's actions that do not match are left alone. That would only
// skip a waiting occurrence, and the next would match in its turn, so there it cancels the key.
func (c bulkCancel) cancelListed(ctx context.Context, listed wire.Action) (result bulkResult, err error) {
	if isWaitingOccurrence(listed) {
		whole, err := c.cancelKey(ctx, listed.Kind, listed.Key)
		if err != nil {
			return result, err
		}
		result.seriesEnded = whole.SeriesEnded
		i := slices.IndexFunc(whole.Actions, func(answer wire.Result) bool {
			return answer.Action != nil && answer.Action.ID == listed.ID
		})
		switch {
		case i >= 0 && (whole.Actions[i].Outcome != action.TooLate || !c.template.Force):
			result.Result = whole.Actions[i]
			return result, nil
		case slices.ContainsFunc(whole.Spared, isWaitingOccurrence) && !whole.SeriesEnded:
			// The series was declared after --issued-at, so it goes on.
			result.Result = wire.Result{Outcome: action.Registered, Action: &listed}
			return result, nil
		}
	}
	request := c.template
	request.Kind, request.Key, request.ID = listed.Kind, listed.Key, listed.ID
	single, err := client.Post[wire.CancelResult](ctx, c.client, "v1/cancel", request)
	result.Outcome = single.Outcome
	if len(single.Actions) > 0 {
		result.Result = single.Actions[0]
	}
	return result, err
}

// cancelKey ends a key's series. With --state it has no force, which would also stop actions in other states.
func (c bulkCancel) cancelKey(ctx context.Context, kind, key string) (wire.CancelResult, error) {
	request := c.template
	request.Kind, request.Key, request.Force = kind, key, request.Force && len(c.states) == 0
	return client.Post[wire.CancelResult](ctx, c.client, "v1/cancel", request)
}

// endRemainingSeries ends the series that had no waiting occurrence, such as those that have long been paused.
func (c bulkCancel) endRemainingSeries(ctx context.Context, report *bulkReport) error {
	return c.endEachSeries(ctx, report, func(ctx context.Context, listed wire.Series) (ended bool, err error) {
		if report.ended[wire.KeyRequest{Kind: listed.Kind, Key: listed.Key}] {
			return true, nil
		}
		return c.endSeries(ctx, listed)
	})
}

// endLabelledSeries ends the series that match a label. That takes a cancel of the whole key, so it leaves a series
// whose key has an action that the cancel must not reach.
func (c bulkCancel) endLabelledSeries(ctx context.Context, report *bulkReport) error {
	return c.endEachSeries(ctx, report, func(ctx context.Context, listed wire.Series) (ended bool, err error) {
		timeline, err := c.getTimeline(ctx, listed.Kind, listed.Key)
		if err != nil {
			return false, err
		}
		isOther := func(other wire.Action) bool { return !other.State.Settled() && !c.hasLabelsOf(other) }
		if slices.ContainsFunc(timeline.Actions, isOther) {
			return false, nil
		}
		if len(c.states) > 0 && !slices.ContainsFunc(timeline.Actions, isWaitingOccurrence) {
			return false, nil
		}
		return c.endSeries(ctx, listed)
	})
}

func (c bulkCancel) endSeries(ctx context.Context, listed wire.Series) (ended bool, err error) {
	if c.dryRun {
		return !issuedAfter(listed.IssuedAt, c.template.IssuedAt), nil
	}
	result, err := c.cancelKey(ctx, listed.Kind, listed.Key)
	return result.SeriesEnded, err
}

// endEachSeries calls end for each series that matches and has not ended, and reports those that it ends.
func (c bulkCancel) endEachSeries(
	ctx context.Context, report *bulkReport, end func(context.Context, wire.Series) (bool, error),
) error {
	for _, state := range openSeriesStates() {
		query := c.seriesQuery(state)
		query.Set("limit", strconv.Itoa(wire.MaxPageSize))
		err := c.eachSeriesPage(ctx, query, func(page wire.SeriesPage) (more bool, err error) {
			ended, err := client.Each(ctx, page.Series, end)
			for i, listed := range page.Series {
				if ended[i] {
					report.addSeries(listed.Kind, listed.Key)
				}
			}
			return true, err
		})
		if err != nil {
			return err
		}
	}
	return nil
}
