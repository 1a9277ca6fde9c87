package scheduler

import (
	"context"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/command"
)

// CancelResult is the answer to a cancel. Most callers need only [CancelResult.WillRun].
type CancelResult struct {
	// Outcome is the first of too_late, stopping, compensating and cancelled that
	// occurs in Actions. If there are none, it is cancelled if SeriesEnded is set, and otherwise registered.
	Outcome action.Outcome
	// Actions has the outcome for each action that the cancel answers for.
	Actions []Result
	// Spared has the key's waiting actions that the cancel did not cover, because they were
	// issued after its stamp or because its [ID] names another action. They are left to run.
	Spared []action.Action
	// SeriesEnded says that the cancel covers the key's series: no occurrence that is due after its stamp starts from now on.
	SeriesEnded bool

	// prevented is the opposite of WillRun, so that the zero result beside an error promises nothing.
	prevented bool
}

// WillRun reports whether anything that the cancel was about has run, is running or may yet run.
// A cancel is about the [ID] or the [ItemID] that it names, and otherwise about the whole key, including the actions
// and the series that its stamp is too early to cover. It is also true if the cancel returned an error.
func (r CancelResult) WillRun() bool { return !r.prevented }

// Cancel takes back the actions of a key. It needs only the broker, and its answer is final.
//
// It covers the actions issued at or before its stamp; with [ID], that action alone; with [Seal],
// all of them, later ones too. It answers for each covered action that is live, or whose fire
// time is after the stamp, or (with [Force]) that is parked. If there is no such action, or if
// the latest covered action has run instead of them, it answers for the latest covered action.
// "In time" means that the stamp is before the fire time, however late the cancel arrives.
//
//	The action is                 In time           Not in time    With Force
//	waiting                       cancelled         too_late       cancelled
//	cancelled, missed             cancelled         cancelled      cancelled
//	started, retrying, failed     too_late (*)      too_late       stopping
//	compensation_failed           compensating      too_late       stopping
//	completed, aborted            too_late (*)      too_late       as without
//	compensating, compensated     compensating      compensating   compensating
//
//	(*) compensating, if the action can be undone
//
// After [action.Cancelled] the handler never started and never will. After
// [action.Stopping] its context ends and no attempt follows: the action ends
// aborted, or completed if the handler succeeds anyway.
//
// A cancel without an [ID] also ends the key's series. With the id of an occurrence, it skips only that occurrence.
//
// If nothing is covered, the outcome is [action.Registered]. Every cancel is
// remembered, and also nullifies a covered schedule that arrives after it.
func (k *Kind[T]) Cancel(ctx context.Context, key string, options ...CancelOption) (CancelResult, error) {
	decision, err := execute(ctx, k, command.Command{Operation: command.Cancel, Key: key}, options)
	if err != nil {
		return CancelResult{}, err
	}
	result := CancelResult{
		Outcome:     decision.Outcome,
		Spared:      decision.Spared,
		SeriesEnded: decision.SeriesEnded,
		prevented:   !decision.WillRun,
	}
	for _, answer := range decision.Answers {
		result.Actions = append(result.Actions, Result(answer))
	}
	return result, nil
}
