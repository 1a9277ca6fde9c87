package server

import (
	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/rules"
	"github.com/unless/unless/internal/wire"
)

// showing gives the actions of one timeline as the API shows them, each with its why.
type showing func(action.Action) wire.Action

func (show showing) ifAny(a action.Action) *wire.Action {
	if a.ID == "" {
		return nil
	}
	return new(show(a))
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

func (show showing) answer(result rules.Answer) wire.Result {
	return wire.Result{Outcome: result.Outcome, Action: show.ifAny(result.Action)}
}

func (show showing) result(d rules.Decision) wire.Result {
	return wire.Result{Outcome: d.Outcome, Action: show.ifAny(d.Action())}
}

func (show showing) schedule(result rules.Decision) *wire.ScheduleResult {
	return &wire.ScheduleResult{
		Outcome: result.Outcome, Action: show.ifAny(result.Action()), Replaced: showAll(result.Replaced, show),
		Spared: showAll(result.Spared, show), Series: showSeriesIfAny(result.Series),
		Actions: showAll(result.Steps(), show),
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
