package server

import (
	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/rules"
	"github.com/unless/unless/internal/wire"
)

func showIfAny(a action.Action) *wire.Action {
	if a.ID == "" {
		return nil
	}
	return new(wire.ShowAction(a))
}

func showSeries(s action.Series) wire.Series {
	return wire.Series{
		ID: s.ID, Kind: s.Kind, Key: s.Key, State: s.State, Recurrence: wire.ShowRecurrence(s.Recurrence),
		IssuedAt: s.IssuedAt.UTC(), NextDueAt: s.NextDueAt.UTC(), Tenant: s.Tenant, Tags: s.Tags,
		Priority:   s.Priority,
		Redeclared: s.Redeclared, Sealed: s.Sealed, LastDueAt: s.LastDueAt.UTC(),
	}
}

func showSeriesIfAny(s action.Series) *wire.Series {
	if s.ID == "" {
		return nil
	}
	return new(showSeries(s))
}

func showAnswer(result rules.Answer) wire.Result {
	return wire.Result{Outcome: result.Outcome, Action: showIfAny(result.Action)}
}

func showSchedule(result rules.Decision) *wire.ScheduleResult {
	return &wire.ScheduleResult{
		Outcome: result.Outcome, Action: showIfAny(result.Action()), Replaced: showAll(result.Replaced, wire.ShowAction),
		Spared: showAll(result.Spared, wire.ShowAction), Series: showSeriesIfAny(result.Series),
		Actions: showAll(result.Steps(), wire.ShowAction),
	}
}

// showAll never returns nil, which JSON would show as null.
func showAll[From, To any](items []From, show func(From) To) []To {
	shown := make([]To, len(items))
	for i, item := range items {
		shown[i] = show(item)
	}
	return shown
}
