package projections

import (
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/rules"
)

// Status sums up how a kind stands. A kind has the first of the values below that fits.
type Status string

const (
	// StatusUnhandled says that no process handles the kind.
	StatusUnhandled Status = "unhandled"
	// StatusPaused says that it is paused.
	StatusPaused Status = "paused"
	// StatusFailing says that most of its latest attempts failed, and that it has not recovered since.
	StatusFailing Status = "failing"
	// StatusFallingBehind says that its backlog is not shrinking.
	StatusFallingBehind Status = "falling_behind"
	// StatusStuck says that an action's attempts have kept failing for three minutes or more.
	StatusStuck Status = "stuck"
	// StatusFlooded says that one tenant has most of its backlog: 50 actions or more, the oldest a minute overdue.
	StatusFlooded Status = "flooded"
	// StatusLate says that its backlog is ten minutes old, or an hour if the kind works at its configured rate.
	StatusLate Status = "late"
	// StatusHeld says that overdue actions cannot start, however many workers there are. See [KindStats.Held].
	StatusHeld Status = "held"
	// StatusSnoozing says that an action has been snoozing for ten minutes or more.
	StatusSnoozing Status = "snoozing"
	// StatusDraining says that it is working off a backlog.
	StatusDraining Status = "draining"
	// StatusOK says that nothing is wrong.
	StatusOK Status = "ok"
)

func statuses() []Status {
	return []Status{
		StatusUnhandled, StatusPaused, StatusFailing, StatusFallingBehind, StatusStuck, StatusFlooded,
		StatusLate, StatusHeld, StatusSnoozing, StatusDraining, StatusOK,
	}
}

// activity is what has lately happened to a kind's attempts.
type activity struct {
	arrivals, starts, completions, failures meter
	latest                                  latestEndings
}

// note counts the events of one record, and returns the attempts that ended in them.
func (a *activity) note(key keyHash, events []action.Event) (ended []ending) {
	for _, event := range events {
		switch {
		case event.Type == action.TaskStarted || event.Type == action.CompensationStarted:
			a.starts.add(event.At)
		case attemptSucceeded(event):
			e := ending{key: key, at: event.At}
			a.completions.add(e.at)
			a.latest.add(e)
			ended = append(ended, e)
		case attemptFailed(event):
			e := ending{key: key, at: event.At, failed: true}
			a.failures.add(e.at)
			a.latest.add(e)
			ended = append(ended, e)
		case event.Type == action.TimelineErased:
			a.latest.erase(key)
		}
	}
	return ended
}

// failing needs something left to mend: an action that has failed, or a latest attempt that just did.
func (a *activity) failing(f *KindStats, now time.Time) bool {
	unmended := f.Counts[action.StateFailed] + f.Counts[action.StateCompensationFailed] + max(0, f.Counts[action.StateRetrying]-f.Snoozed)
	return a.latest.mostlyFailed() && (unmended > 0 || a.latest[0].failed && now.Sub(a.latest[0].at) < longestSilence)
}

// attemptSucceeded reports whether an event ends an attempt, of the handler or the undo, that succeeded.
func attemptSucceeded(e action.Event) bool {
	return e.Type == action.TaskCompleted || e.Type == action.CompensationCompleted
}

// attemptFailed reports whether an event ends an attempt that failed or was lost.
// A snooze or a shutdown is no failure.
func attemptFailed(e action.Event) bool {
	if e.Type == action.TaskDeferred || e.Type == action.CompensationDeferred {
		return e.Reason != string(rules.EndSnooze) && e.Reason != string(rules.EndShutdown)
	}
	return e.Type == action.TaskFailed || e.Type == action.CompensationFailed
}
