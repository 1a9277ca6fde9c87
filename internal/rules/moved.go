package rules

import (
	"time"

	"github.com/unless/unless/action"
)

// isMovedOccurrence reports whether an action is an occurrence that has been rescheduled.
func isMovedOccurrence(e *entry) bool { return e.SeriesID != "" && !e.FirstDueAt.IsZero() }

// firstMovedAfter returns the first fire time after an instant to which a matching occurrence was moved, or zero.
func (t *Timeline) firstMovedAfter(after time.Time, match func(*entry) bool) (first time.Time) {
	for i := range t.Entries {
		if e := &t.Entries[i]; isMovedOccurrence(e) && match(e) && e.DueAt.After(after) {
			first = sooner(first, e.DueAt)
		}
	}
	return first
}

// wasMoved reports whether the occurrence that the rule has at an instant was rescheduled.
func (t *Timeline) wasMoved(at time.Time) bool {
	made := t.occurrenceAt(at)
	return made != nil && isMovedOccurrence(made)
}

// skipMoved answers a skip for an occurrence that was moved to the time that it names.
func (s Skip) skipMoved(d *decider, e *entry) {
	if e.hasStarted() || isWaiting(e) && !s.IssuedAt.Before(e.DueAt) {
		d.answer(action.TooLate, e)
		return
	}
	if isWaiting(e) {
		d.rememberSkipOf(e, s.IssuedAt.UTC())
		d.emitCancelled(e, s.IssuedAt.UTC(), reasonSkipped)
	}
	d.answer(action.Cancelled, e)
}
