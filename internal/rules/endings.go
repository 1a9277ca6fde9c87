package rules

import "github.com/unless/unless/action"

// Succeeded reports whether an event ends an attempt, of the handler or the undo, that succeeded.
func Succeeded(e action.Event) bool {
	return e.Type == action.TaskCompleted || e.Type == action.CompensationCompleted
}

// Failed reports whether an event ends an attempt that failed or was lost. A snooze or a shutdown is no failure.
func Failed(e action.Event) bool {
	if e.Type == action.TaskDeferred || e.Type == action.CompensationDeferred {
		return e.Reason != string(EndSnooze) && e.Reason != string(EndShutdown)
	}
	return e.Type == action.TaskFailed || e.Type == action.CompensationFailed
}
