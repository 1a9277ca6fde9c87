package main

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"sync/atomic"

	"github.com/unless/unless/action"
	"github.com/unless/unless/cmd/unless/internal/client"
	"github.com/unless/unless/internal/api/wire"
)

// bulkCancel cancels the actions that match, and ends the series that match.
type bulkCancel struct {
	*app
	bulk
	template wire.CancelRequest
	// sawSpared is set once a cancel has left another action of its key waiting.
	sawSpared *atomic.Bool
}

func (a *app) cancelMany(ctx context.Context, many bulk, template wire.CancelRequest, noWait bool) (err error) {
	many.filter = many.withErrorStates()
	if many.isSelector() && !many.dryRun {
		err = a.startOperation(ctx, "v1/cancel/all", wire.CancelAllRequest{
			Tag: many.tag, Tenant: many.tenant, Kind: many.kind, IssuedAt: template.IssuedAt, Force: template.Force, Reason: template.Reason,
		}, noWait)
	} else {
		err = bulkCancel{app: a, bulk: many, template: template, sawSpared: new(atomic.Bool)}.run(ctx)
	}
	if errors.Is(err, errDeclined) && !template.Force && !a.asJSON {
		a.notef("Some have fired. To stop all that match and have not ended, add --force: %s", a.suggestAgain("--force"))
	}
	return err
}

func (c bulkCancel) run(ctx context.Context) error {
	job := bulkJob{states: []action.State{action.StateWaiting}, command: c.cancelListed, endsSeries: isWaitingOccurrence}
	if c.template.Force {
		job.states = append(job.states, stoppableStates()...)
	}
	spared := false
	switch {
	case c.isSelector():
		// Only a dry run comes here. It leaves out what the operation's stamp would not cover.
		job.leavesOut = func(listed wire.Action) bool { return issuedAfter(listed.IssuedAt, c.template.IssuedAt) }
		job.finish = c.endRemainingSeries
	case c.hasLabel():
		// A series is ended by a cancel of its key, which would also reach the key's actions that lack the label.
		job.leavesOut = func(listed wire.Action) bool {
			spared = spared || isWaitingOccurrence(listed)
			return isWaitingOccurrence(listed)
		}
	case len(c.states) == 0:
		job.finish = c.endRemainingSeries
	}
	err := c.runBulk(ctx, c.bulk, job)
	if spared {
		c.notef("Series match too, and they go on. To end them, give --tag or --tenant with no other filter than --kind.")
	}
	if err == nil && c.sawSpared.Load() && (len(c.states) == 0 || slices.Contains(c.states, action.StateWaiting)) {
		return c.noteReplacements(ctx)
	}
	return err
}

// noteReplacements looks once more. An action that was replaced after it was listed answers "cancelled", while its replacement waits.
func (c bulkCancel) noteReplacements(ctx context.Context) error {
	c.states = []action.State{action.StateWaiting}
	return c.eachPage(ctx, c.query(), func(page wire.Page) (more bool, err error) {
		found := slices.ContainsFunc(page.Actions, func(listed wire.Action) bool { return listed.SeriesID == "" })
		if found {
			c.notef("Actions that match were scheduled in the meantime, and will still run. To cancel them, run: %s", c.suggestAgain())
		}
		return !found, nil
	})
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
		i := slices.IndexFunc(whole.Actions, func(answer wire.Result) bool { return answer.Action != nil && answer.Action.ID == listed.ID })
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
	if len(single.Spared) > 0 {
		c.sawSpared.Store(true)
	}
	if result.Outcome = single.Outcome; len(single.Actions) > 0 {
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
	end := func(ctx context.Context, listed wire.Series) (ended bool, err error) {
		if c.dryRun {
			return !issuedAfter(listed.IssuedAt, c.template.IssuedAt), nil
		}
		if report.ended[wire.KeyRequest{Kind: listed.Kind, Key: listed.Key}] {
			return true, nil
		}
		result, err := c.cancelKey(ctx, listed.Kind, listed.Key)
		return result.SeriesEnded, err
	}
	for _, state := range [...]action.SeriesState{action.SeriesStatePaused, action.SeriesStateActive} {
		query := c.seriesQuery(state)
		query.Set("limit", strconv.Itoa(wire.MaxPageSize))
		err := c.eachSeriesPage(ctx, query, func(page wire.SeriesPage) (more bool, err error) {
			ended, err := commandEach(ctx, page.Series, end)
			for i, listed := range page.Series {
				if ended[i] {
					report.addSeries(listed.Kind, listed.Key)
				}
			}
			return true, err
		})
		// A server from before there were series has no such route, and none to end.
		if problem, ok := errors.AsType[*wire.Problem](err); ok && problem.Code == wire.CodeNoRoute {
			return nil
		} else if err != nil {
			return err
		}
	}
	return nil
}
