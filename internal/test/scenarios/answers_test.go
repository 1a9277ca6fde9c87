package scenarios

import (
	"encoding/json"
	"errors"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/wire"
	"github.com/unless/unless/scheduler"
)

func each[From, To any](items []From, convert func(From) To) []To {
	converted := make([]To, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}

func show(a action.Action) *wire.Action {
	if a.ID == "" {
		return nil
	}
	return new(wire.ShowAction(a))
}

func showWithPayload(a action.Action, payload any) wire.Action {
	shown := wire.ShowAction(a)
	shown.Payload, _ = json.Marshal(payload) // It was read from JSON.
	return shown
}

func showSeries(s action.Series) object {
	if s.ID == "" {
		return nil
	}
	return object{"key": s.Key, "state": s.State, "next_due_at": s.NextDueAt.UTC()}
}

func showResult(r scheduler.Result) object {
	return object{"outcome": r.Outcome, "action": show(r.Action)}
}

func result(r scheduler.Result, err error) (any, error) { return showResult(r), err }

func seriesResult(r scheduler.SeriesResult, err error) (any, error) {
	return object{"outcome": r.Outcome, "series": showSeries(r.Series)}, err
}

func countdownResult(r scheduler.CountdownResult, err error) (any, error) {
	return object{"outcome": r.Outcome, "actions": each(r.Actions, show)}, err
}

func showSchedule(r scheduler.ScheduleResult) object {
	return object{
		"outcome": r.Outcome, "action": show(r.Action), "series": showSeries(r.Series),
		"actions": each(r.Actions, show), "replaced": each(r.Replaced, show), "spared": each(r.Spared, show),
	}
}

func showItem(item scheduler.ItemResult) object {
	if refusal, ok := errors.AsType[*action.InputError](item.Err); ok {
		return object{"refused": refusal.Field}
	}
	return showSchedule(item.ScheduleResult)
}
