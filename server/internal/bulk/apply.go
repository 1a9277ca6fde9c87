package bulk

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/unless/unless/action"
	"github.com/unless/unless/eventstore"
	"github.com/unless/unless/internal/command"
	"github.com/unless/unless/internal/rules"
	"github.com/unless/unless/internal/wire"
	"github.com/unless/unless/server/internal/index"
)

// apply gives the commands of one key. They go one by one, so that an older action never overtakes a newer,
// and a failure leaves the rest of the key alone for the same reason.
func (r *Run) apply(ctx context.Context, t target) ([]result, error) {
	results, err := r.applyUntilError(ctx, t)
	if err == nil {
		r.errorsInARow.Store(0)
		return results, nil
	}
	failed := result{kind: t.Kind, key: t.Key, failure: r.config.Describe(err)}
	for len(results) < t.size() {
		results = append(results, failed)
	}
	if r.errorsInARow.Add(1) >= maxErrorsInARow {
		return results, fmt.Errorf("the commands of %d keys in a row failed: %w", maxErrorsInARow, err)
	}
	return results, nil
}

func (r *Run) applyUntilError(ctx context.Context, t target) (results []result, err error) {
	// After an operation, only what its stamp has missed needs a command.
	var operated eventstore.Record
	if r.scope.durable {
		if operated, err = r.last(ctx, t); err != nil {
			return nil, err
		}
	}
	var ending rules.Decision
	if t.Series != nil {
		var cause wire.LeftCause
		if ending, cause, err = r.endSeries(ctx, t, operated.Series); err != nil {
			return nil, err
		}
		results = append(results, t.seriesResult(cause))
	}
	for _, m := range t.Matches {
		var after action.Action
		var v verdict
		switch {
		case answerFor(ending, m.ID).Outcome == action.Cancelled:
			after, v = answerFor(ending, m.ID).Action, done(action.Cancelled)
		case r.scope.durable:
			after, v, err = r.cancelIfMissed(ctx, t, m, operated)
		case r.request.Command == wire.BulkCancel:
			after, v, err = r.cancel(ctx, t, m.ID)
		default:
			after, v, err = r.retry(ctx, t, m.ID)
		}
		if err != nil {
			return results, err
		}
		results = append(results, t.result(m, index.Listed{Action: after}, v))
	}
	return results, nil
}

func (r *Run) cancelCommand(t target) command.Command {
	request := wire.CancelRequest{
		Kind: t.Kind, Key: t.Key, IssuedAt: r.request.IssuedAt, Force: r.request.Force, Reason: r.request.Reason,
	}
	return request.Command()
}

func (r *Run) endSeries(ctx context.Context, t target, operated action.Series) (rules.Decision, wire.LeftCause, error) {
	if operated.ID == t.Series.ID && operated.State == action.SeriesStateEnded {
		return rules.Decision{}, "", nil
	}
	c := r.cancelCommand(t)
	c.SeriesID = t.Series.ID
	decision, err := r.engine.Execute(ctx, c)
	switch present := decision.Timeline.SeriesView(); {
	case decision.SeriesEnded:
		return decision, "", err
	case present.ID == "" || present.State == action.SeriesStateEnded:
		return decision, wire.LeftEnded, err
	}
	return decision, wire.LeftReplaced, err
}

func (r *Run) cancelIfMissed(
	ctx context.Context, t target, m match, operated eventstore.Record,
) (action.Action, verdict, error) {
	after, _ := operated.Action(m.ID)
	if v, changed := r.afterOperation(m.State, after.State); changed {
		return after, v, nil
	}
	if v := r.assess(index.Listed{Action: after}, operated.Actions); v.cause != "" {
		return after, v, nil
	}
	return r.cancel(ctx, t, m.ID)
}

func (r *Run) cancel(ctx context.Context, t target, id string) (action.Action, verdict, error) {
	c := r.cancelCommand(t)
	c.ID = id
	decision, err := r.engine.Execute(ctx, c)
	answer := answerFor(decision, id)
	// A cancel also answers "cancelled" for an action that a replace or a deadline had ended before.
	didCancel := slices.ContainsFunc(decision.Events, func(e rules.Event) bool {
		return e.Type == action.TaskCancelled && e.ActionID == id
	})
	if didCancel || answer.Outcome == action.Stopping || answer.Outcome == action.Compensating {
		return answer.Action, done(answer.Outcome), err
	}
	return answer.Action, r.unfitting(answer.Action, decision.Timeline.Actions()), err
}

func (r *Run) retry(ctx context.Context, t target, id string) (action.Action, verdict, error) {
	request := wire.RetryRequest{Kind: t.Kind, Key: t.Key, ID: id, Force: r.request.Force, Now: r.request.Now}
	decision, err := r.engine.Execute(ctx, request.Command())
	switch decision.Outcome {
	case action.Retried:
		r.noteNext(ctx, request, decision)
		return decision.Action(), done(action.Retried), err
	case action.Superseded:
		return decision.Action(), left(wire.LeftSuperseded), err
	case action.TooLate:
		return decision.Action(), left(wire.LeftDeadline), err
	default:
		var present action.Action
		ofKey := decision.Timeline.Actions()
		if i := slices.IndexFunc(ofKey, func(a action.Action) bool { return a.ID == id }); i >= 0 {
			present = ofKey[i]
		}
		return present, r.unfitting(present, nil), err
	}
}

// noteNext keeps the first obstacle. An action that only waits for an earlier one of its key is none,
// as a run puts those back together.
func (r *Run) noteNext(ctx context.Context, request wire.RetryRequest, decision rules.Decision) {
	next := r.config.Next(ctx, request, decision)
	if next == nil || next.Cause == wire.CauseEarlierAction {
		return
	}
	r.tally.change(func(report *wire.BulkReport) { report.Next = cmp.Or(report.Next, next) })
}

// answerFor is zero if the decision says nothing of the action.
func answerFor(decision rules.Decision, id string) rules.Answer {
	for _, answer := range decision.Answers {
		if answer.Action.ID == id {
			return answer
		}
	}
	return rules.Answer{}
}
