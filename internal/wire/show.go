package wire

import (
	"cmp"

	"github.com/unless/unless/action"
)

// ShowAction returns an action as the API shows it.
func ShowAction(a action.Action) Action {
	return Action{
		ID: a.ID, Kind: a.Kind, Key: a.Key, State: a.State, IssuedAt: a.IssuedAt.UTC(), DueAt: a.DueAt.UTC(),
		Step: a.Step, Steps: a.Steps,
		Version: a.Version, BusinessKey: a.BusinessKey(), Attempt: a.Attempt, LastError: a.LastError,
		NextAt: a.NextAt.UTC(), SettledAt: a.SettledAt.UTC(), Undoable: a.Undoable, Items: a.Items,
		PausedUntil:  a.PausedUntil.UTC(),
		SnoozedSince: a.SnoozedSince.UTC(), SnoozeCause: a.SnoozeCause, SeriesID: a.SeriesID, Tenant: a.Tenant, Tags: a.Tags,
		Window: a.Window, WindowZone: a.WindowZone, AskedAt: a.AskedAt.UTC(),
		Priority: a.Priority,
	}
}

// ShowRecurrence fills in the defaults.
func ShowRecurrence(r action.Recurrence) Recurrence {
	return Recurrence{
		Cron: r.Cron, Every: Interval{Duration: r.Every, Months: r.Months}, TimeZone: cmp.Or(r.TimeZone, "UTC"),
		At: r.From.UTC(), Until: r.Until.UTC(), CatchUp: cmp.Or(r.CatchUp, action.CatchUpLatest), Jitter: Duration(r.Jitter),
		RRule: r.RRule, Count: r.Count,
	}
}

// ShowEvent leaves out the trace context, which is the workers' own business.
func ShowEvent(e action.Event) Event {
	shown := Event{
		Type: e.Type, ActionID: e.ActionID, At: e.At.UTC(), IssuedAt: e.IssuedAt.UTC(), DueAt: e.DueAt.UTC(), NextAt: e.NextAt.UTC(),
		Mode: e.Mode, Grace: Duration(e.Grace), StartWithin: Duration(e.StartWithin),
		For: Duration(e.For), PausedUntil: e.PausedUntil.UTC(),
		Attempt: e.Attempt, Reason: e.Reason, Error: e.Error, Outcome: e.Outcome, Undo: e.Undo,
		Step: e.Step, Steps: e.Steps,
		GiveUpAfter: Duration(e.GiveUpAfter), MaxWait: Duration(e.MaxWait), SeriesID: e.SeriesID, Through: e.Through.UTC(), Count: e.Count,
		Tenant: e.Tenant, Tags: e.Tags, Force: e.Force, Seal: e.Seal, Item: e.Item, MaxItems: e.MaxItems,
		Window: e.Window, WindowZone: e.WindowZone, AskedAt: e.AskedAt.UTC(),
		Priority: e.Priority,
	}
	if e.Recurrence != nil {
		shown.Recurrence = new(ShowRecurrence(*e.Recurrence))
	}
	return shown
}
