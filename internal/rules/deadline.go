package rules

import (
	"time"

	"github.com/unless/unless/action"
)

const reasonDeadline = "deadline"

// expiry returns when an action that waits for an attempt is given up, and why. The time is zero for never.
func (t *Timeline) expiry(e *entry) (at time.Time, reason string) {
	switch {
	case e.State == action.StateRetrying:
		return t.retryDeadline(e), reasonDeadline
	case e.State != action.StateWaiting:
		return time.Time{}, ""
	case e.SeriesID != "" && t.Series != nil && t.Series.Paused:
		return e.DueAt, reasonPaused
	case e.StartWithin > 0 && sooner(e.deadline(), e.DueAt.Add(e.StartWithin)).Equal(e.DueAt.Add(e.StartWithin)):
		return e.DueAt.Add(e.StartWithin), ""
	}
	return e.deadline(), reasonDeadline
}

// deadline is the time from which no attempt starts, or zero.
func (e *entry) deadline() time.Time {
	if e.GiveUpAfter == 0 {
		return e.NextStepAt
	}
	return sooner(e.DueAt.Add(e.GiveUpAfter), e.NextStepAt)
}

func (d *decider) hasPassed(at time.Time) bool { return !at.IsZero() && !d.now.Before(at) }

// expire gives up the actions whose time has run out.
func (d *decider) expire() {
	for e := range d.entries {
		at, reason := d.Timeline.expiry(e)
		switch {
		case !d.hasPassed(at):
		case e.State == action.StateWaiting:
			d.emit(Event{Type: action.TaskMissed, ActionID: e.ID, Reason: reason})
		default:
			d.emit(Event{Type: action.TaskAborted, ActionID: e.ID, Reason: reason})
			if e.Undoable {
				d.emit(Event{Type: action.CompensationRequested, ActionID: e.ID})
			}
		}
	}
}
