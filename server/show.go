package server

import (
	"cmp"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/rules"
	"github.com/unless/unless/internal/wire"
)

func showAction(a action.Action) wire.Action {
	return wire.Action{
		ID: a.ID, Kind: a.Kind, Key: a.Key, State: a.State, IssuedAt: a.IssuedAt.UTC(), DueAt: a.DueAt.UTC(),
		BusinessKey: a.BusinessKey(), Attempt: a.Attempt, LastError: a.LastError,
		NextAt: a.NextAt.UTC(), SettledAt: a.SettledAt.UTC(), Undoable: a.Undoable,
		SnoozedSince: a.SnoozedSince.UTC(), SnoozeCause: a.SnoozeCause, SeriesID: a.SeriesID, Tenant: a.Tenant, Tags: a.Tags,
	}
}

func showIfAny(a action.Action) *wire.Action {
	if a.ID == "" {
		return nil
	}
	return new(showAction(a))
}

func showRecurrence(r action.Recurrence) wire.Recurrence {
	return wire.Recurrence{
		Cron: r.Cron, Every: wire.Interval{Duration: r.Every, Months: r.Months}, TimeZone: cmp.Or(r.TimeZone, "UTC"),
		At: r.From.UTC(), Until: r.Until.UTC(), CatchUp: cmp.Or(r.CatchUp, action.CatchUpLatest), Jitter: wire.Duration(r.Jitter),
	}
}

func showSeries(s action.Series) wire.Series {
	return wire.Series{
		ID: s.ID, Kind: s.Kind, Key: s.Key, State: s.State, Recurrence: showRecurrence(s.Recurrence),
		IssuedAt: s.IssuedAt.UTC(), NextDueAt: s.NextDueAt.UTC(), Tenant: s.Tenant, Tags: s.Tags,
		Redeclared: s.Redeclared, Sealed: s.Sealed,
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
		Outcome: result.Outcome, Action: showIfAny(result.Action()), Replaced: showAll(result.Replaced, showAction),
		Spared: showAll(result.Spared, showAction), Series: showSeriesIfAny(result.Series),
	}
}

// showEvent leaves out the trace context, which is the workers' own business.
func showEvent(e action.Event) wire.Event {
	shown := wire.Event{
		Type: e.Type, ActionID: e.ActionID, At: e.At.UTC(), IssuedAt: e.IssuedAt.UTC(), DueAt: e.DueAt.UTC(), NextAt: e.NextAt.UTC(),
		Mode: e.Mode, Grace: wire.Duration(e.Grace), StartWithin: wire.Duration(e.StartWithin),
		Attempt: e.Attempt, Reason: e.Reason, Error: e.Error, Outcome: e.Outcome, Undo: e.Undo,
		GiveUpAfter: wire.Duration(e.GiveUpAfter), MaxWait: wire.Duration(e.MaxWait), SeriesID: e.SeriesID, Through: e.Through.UTC(), Count: e.Count,
		Tenant: e.Tenant, Tags: e.Tags, Force: e.Force, Seal: e.Seal,
	}
	if e.Recurrence != nil {
		shown.Recurrence = new(showRecurrence(*e.Recurrence))
	}
	return shown
}

// showAll never returns nil, which JSON would show as null.
func showAll[From, To any](items []From, show func(From) To) []To {
	shown := make([]To, len(items))
	for i, item := range items {
		shown[i] = show(item)
	}
	return shown
}
