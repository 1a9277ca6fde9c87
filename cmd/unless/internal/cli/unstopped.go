package cli

import (
	"context"
	"slices"

	"github.com/unless/unless/action"
	"github.com/unless/unless/cmd/unless/internal/client"
	"github.com/unless/unless/cmd/unless/internal/exit"
	"github.com/unless/unless/cmd/unless/internal/terminal"
	"github.com/unless/unless/internal/wire"
)

// checkKeyStopped gives the verdict on a cancel of one key that was not too late.
func (a *app) checkKeyStopped(ctx context.Context, request wire.CancelRequest, result wire.CancelResult) error {
	switch {
	case result.Outcome == action.Registered:
		return exit.ErrUnstopped
	case request.ID != "" || request.Seal:
		return nil
	case len(result.Spared) > 0:
		return exit.ErrUnstopped
	case request.IssuedAt.IsZero():
		return nil
	}
	// The answer lists only the waiting actions that a stamp has spared.
	timeline, err := a.getTimeline(ctx, request.Kind, request.Key)
	if client.IsForbidden(err) {
		return nil
	}
	if err != nil {
		return exit.WithHint(err, "The cancel was carried out, but it is not known whether its stamp spared an action.")
	}
	// Stored data may have a key that two tenants share.
	isOurs := func(tenant string) bool { return request.Tenant == "" || tenant == "" || tenant == request.Tenant }
	for _, later := range timeline.Actions {
		if isOurs(later.Tenant) && later.State.Live() && later.IssuedAt.After(request.IssuedAt) {
			a.Notef("%s. It was issued after this cancel. To stop it, run: %s",
				describe(later), a.Suggest("cancel --force --id "+terminal.Word(later.ID), later.Kind, later.Key))
			return exit.ErrUnstopped
		}
	}
	series := timeline.Series
	if series != nil && isOurs(series.Tenant) && series.State != action.SeriesStateEnded && !result.SeriesEnded {
		a.noteSeriesGoesOn(request.Kind, request.Key)
		return exit.ErrUnstopped
	}
	return nil
}

// checkAllStopped looks once more after a cancel of many. The outcomes say nothing of an action that a stamp has spared,
// that had started, or that has replaced a listed one.
func (c bulkCancel) checkAllStopped(ctx context.Context) error {
	behind, err := c.awaitIndex(ctx)
	switch {
	case client.IsForbidden(err):
		c.Notef("The token may not read, so it is not known whether --issued-at spared an action.")
		return exit.ErrUnstopped
	case err != nil:
		return err
	case behind:
		return errIndexBehind
	}
	left, err := c.firstLeft(ctx)
	if err != nil {
		return err
	}
	switch {
	case left == nil && len(c.states) == 0:
		return c.checkSeriesEnded(ctx)
	case left == nil:
		return nil
	case isWaitingOccurrence(*left):
		c.noteSeriesGoesOn(left.Kind, left.Key)
	case !c.template.IssuedAt.IsZero() && left.IssuedAt.After(c.template.IssuedAt):
		c.Notef("%s. It was issued after --issued-at, so it will still run, as will any other such action.",
			describe(*left))
	case left.State == action.StateWaiting || c.template.Force:
		c.Notef("%s. It came in the meantime, and will still run. To cancel all that match, run: %s",
			describe(*left), c.suggestAgain())
	default:
		c.Notef("%s. To stop all that match and have not ended, add --force: %s",
			describe(*left), c.suggestAgain("--force"))
	}
	return exit.ErrUnstopped
}

// firstLeft returns an action that matches and will still run, or nil.
func (c bulkCancel) firstLeft(ctx context.Context) (left *wire.Action, err error) {
	by := c.filter
	switch {
	case slices.Contains(c.states, action.StateWaiting):
		by.states = []action.State{action.StateWaiting}
	case len(c.states) > 0:
		return nil, nil
	case c.template.Force:
		// An action that was told to stop stays started until its handler returns.
		by.states = []action.State{action.StateWaiting, action.StateRetrying}
	default:
		by.states = []action.State{action.StateWaiting, action.StateStarted, action.StateRetrying}
	}
	err = c.eachPage(ctx, by.query(), func(page wire.Page) (more bool, err error) {
		if len(page.Actions) > 0 {
			left = &page.Actions[0]
		}
		return left == nil, nil
	})
	return left, err
}

// checkSeriesEnded finds the series that have no waiting occurrence, such as those that have long been paused.
func (c bulkCancel) checkSeriesEnded(ctx context.Context) error {
	for _, state := range openSeriesStates() {
		err := c.eachSeriesPage(ctx, c.seriesQuery(state), func(page wire.SeriesPage) (more bool, err error) {
			if len(page.Series) == 0 {
				return true, nil
			}
			c.noteSeriesGoesOn(page.Series[0].Kind, page.Series[0].Key)
			return false, exit.ErrUnstopped
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func openSeriesStates() []action.SeriesState {
	return []action.SeriesState{action.SeriesStatePaused, action.SeriesStateActive}
}

func (a *app) noteSeriesGoesOn(kind, key string) {
	a.Notef("The series of %s %s goes on, and will still run. To end it, run: %s",
		kind, terminal.Word(key), a.Suggest("cancel", kind, key))
}
