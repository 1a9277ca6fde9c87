package main

import (
	"context"
	"slices"
	"strconv"

	"github.com/unless/unless/action"
	"github.com/unless/unless/cmd/unless/internal/terminal"
	"github.com/unless/unless/internal/api/wire"
)

// superseded stands in for the outcome of an action that --skip-superseded has left out.
const superseded action.Outcome = "superseded"

const skipSupersededFlag = "--skip-superseded"

func (a *app) warnSuperseded(old wire.Action) {
	a.notef("Warning: %s %s, id %s, is superseded: a later action of its key has started since, and a retry runs it after that one.",
		old.Kind, terminal.Word(old.Key), terminal.Word(old.ID))
}

// retryCandidates returns the actions among which the server chooses for a retry.
func retryCandidates(timeline wire.Timeline, id string, now bool) []wire.Action {
	return slices.DeleteFunc(slices.Clone(timeline.Actions), func(shown wire.Action) bool {
		waits := shown.State == action.StateRetrying || shown.State == action.StateCompensating
		return id != "" && shown.ID != id || !shown.State.Parked() && (!now || !waits)
	})
}

// confirmSuperseded counts before a bulk retry begins, as a warning beside each action comes too late to act on.
func (a *app) confirmSuperseded(ctx context.Context, by filter) error {
	found := 0
	query := by.query()
	query.Set("limit", strconv.Itoa(wire.MaxPageSize))
	err := a.eachPage(ctx, query, func(page wire.Page) (more bool, err error) {
		for _, listed := range page.Actions {
			if listed.Superseded {
				found++
			}
		}
		return true, nil
	})
	if err != nil || found == 0 {
		return err
	}
	a.noteSuperseded(found)
	return a.confirm(ctx)
}

func (a *app) noteSuperseded(found int) {
	a.notef("Warning: %s would run after a later one of the same key. To leave such actions out, run: %s",
		count(found, "superseded action"), a.suggestAgain(skipSupersededFlag))
}
