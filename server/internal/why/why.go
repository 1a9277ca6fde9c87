// Package why says in one sentence why an action has not run, or never did. It has no I/O or clock.
package why

import (
	"fmt"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/rules"
	"github.com/unless/unless/internal/wire"
)

// Own explains an action by what its key knows. It returns nil for one that runs or has run.
// If due is set, nothing of its own holds the action back, and [Obstacles.Explain] has the answer.
func Own(a wire.Action, standing rules.Standing, now time.Time) (_ *wire.Why, due bool) {
	switch {
	case !a.State.Live():
		return ended(a, standing), false
	case standing.Running || a.State == action.StateStarted:
		return nil, false
	case standing.SeriesPaused:
		return say(wire.CauseSeriesPaused, "Its series is paused, so it is missed unless that is resumed before %s.",
			instant(a.DueAt)), false
	case !standing.Deadline.IsZero():
		return say(wire.CauseDeadline, "It is to be given up at %s, as its deadline comes before its next attempt.",
			instant(standing.Deadline)), false
	case a.State == action.StateWaiting && a.DueAt.After(now):
		return beforeFireTime(a, standing, now), false
	case a.NextAt.After(now):
		return beforeNextAttempt(a, standing), false
	}
	return nil, true
}

func beforeFireTime(a wire.Action, standing rules.Standing, now time.Time) *wire.Why {
	switch {
	case a.PausedUntil.After(now):
		return say(wire.CauseCountdownPaused, "Its countdown is paused until %s, unless it is resumed sooner.",
			instant(a.PausedUntil))
	case standing.Postponed:
		return forWindow(a.NextAt)
	case standing.MovedByWindow:
		return forWindow(a.DueAt)
	}
	return say(wire.CauseNotDue, "It is not due until %s.", instant(a.DueAt))
}

func beforeNextAttempt(a wire.Action, standing rules.Standing) *wire.Why {
	next := instant(a.NextAt)
	switch {
	case standing.Postponed:
		return forWindow(a.NextAt)
	case a.State == action.StateWaiting && a.SeriesID != "":
		return say(wire.CauseGrace, "Its series' grace or jitter holds it back until %s.", next)
	case a.State == action.StateWaiting:
		return say(wire.CauseGrace, "Its grace leaves time for a late cancel, until %s.", next)
	case !a.SnoozedSince.IsZero():
		return say(wire.CauseSnoozed, "Its handler has put it off, and the next attempt is at %s.", next)
	case a.State == action.StateCompensating:
		return say(wire.CauseBackoff, "Its undo did not succeed, and the next attempt is at %s.", next)
	}
	return say(wire.CauseBackoff, "Attempt %d did not succeed, and the next attempt is at %s.", a.Attempt, next)
}

func forWindow(opening time.Time) *wire.Why {
	return say(wire.CauseWindow, "It waits for its window, which opens at %s.", instant(opening))
}

func say(cause wire.Cause, format string, args ...any) *wire.Why {
	return &wire.Why{Cause: cause, Text: fmt.Sprintf(format, args...)}
}

func instant(t time.Time) string { return t.UTC().Format(time.RFC3339) }
