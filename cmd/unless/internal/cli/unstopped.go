package cli

import (
	"context"

	"github.com/unless/unless/action"
	"github.com/unless/unless/cmd/unless/internal/client"
	"github.com/unless/unless/cmd/unless/internal/exit"
	"github.com/unless/unless/cmd/unless/internal/terminal"
	"github.com/unless/unless/internal/wire"
)

// checkKeyStopped gives the verdict on a cancel of one key that was not too late.
func (a *app) checkKeyStopped(ctx context.Context, request wire.CancelRequest, result wire.CancelResult) error {
	switch {
	case !result.WillRun || request.ID != "" || request.Seal || request.IssuedAt.IsZero():
		return verdictOn(result)
	case len(result.Spared) > 0:
		return exit.ErrUnstopped
	}
	// The answer lists only the waiting actions that a stamp has spared.
	timeline, err := a.getTimeline(ctx, request.Kind, request.Key)
	if client.IsForbidden(err) {
		return verdictOn(result)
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
	for _, later := range timeline.Actions {
		hasRun := later.State != action.StateCancelled && later.State != action.StateMissed
		if isOurs(later.Tenant) && hasRun && later.IssuedAt.After(request.IssuedAt) {
			a.Notef("%s. It was issued after this cancel.", describe(later))
		}
	}
	series := timeline.Series
	if series != nil && isOurs(series.Tenant) && series.State != action.SeriesStateEnded && !result.SeriesEnded {
		a.noteSeriesGoesOn(request.Kind, request.Key)
		return exit.ErrUnstopped
	}
	return verdictOn(result)
}

// verdictOn counts a stop and an undo as successes, though their actions have run.
func verdictOn(result wire.CancelResult) error {
	if result.Outcome == action.Registered || result.Outcome == action.Cancelled && result.WillRun {
		return exit.ErrUnstopped
	}
	return nil
}

func (a *app) noteSeriesGoesOn(kind, key string) {
	a.Notef("The series of %s %s goes on, and will still run. To end it, run: %s",
		kind, terminal.Word(key), a.Suggest("cancel", kind, key))
}
