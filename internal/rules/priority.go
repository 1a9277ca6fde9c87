package rules

import (
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/input"
)

func validatePriority(p action.Priority) error {
	if p < action.PriorityLow || p > action.PriorityHigh {
		return input.Refuse("priority", "must be high, normal or low, not %s", p)
	}
	return nil
}

// PriorityAt returns the priority with which the next attempt waits for its turn, as of now. A key's actions run in
// order, so that is the highest among those that are due: a low one must not keep a high one waiting behind it.
// RisesAt, unless it is zero, is when a higher one falls due.
func (t Timeline) PriorityAt(now time.Time) (priority action.Priority, risesAt time.Time) {
	next := t.next()
	if next == nil {
		return action.PriorityNormal, risesAt
	}
	now = later(now, next.readyAt())
	priority = next.Priority
	for i := range t.Entries {
		if e := &t.Entries[i]; e.Priority > priority && t.awaitsTurn(e) && !e.readyAt().After(now) {
			priority = e.Priority
		}
	}
	for i := range t.Entries {
		if e := &t.Entries[i]; e.Priority > priority && t.awaitsTurn(e) {
			risesAt = sooner(risesAt, roundUp(e.readyAt()))
		}
	}
	return priority, risesAt
}

// awaitsTurn reports whether an action is to have an attempt once its time has come.
func (t Timeline) awaitsTurn(e *entry) bool {
	ofPausedSeries := e.State == action.StateWaiting && e.SeriesID != "" && t.Series != nil && t.Series.Paused
	return e.State.Live() && !ofPausedSeries
}
