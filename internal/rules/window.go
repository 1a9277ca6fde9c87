package rules

import (
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/calendar"
	"github.com/unless/unless/internal/input"
)

// A window acts in two ways. A fire time outside it is moved as its event is emitted, so a cancel is in time until
// the opening. An attempt that would start outside it is postponed, and the fire time stays: whether a cancel is in
// time must not depend on a backlog. Events have the resulting times, so a replay needs no zone's rules.

func (t *Terms) validateWindow() error {
	switch {
	case t.Window == "" && t.WindowZone == "":
		return nil
	case t.Window == "":
		return input.Refuse("tz", "is only for a window or a series; give one of those too")
	}
	if _, err := calendar.ParseWindow(t.Window, t.WindowZone); err != nil {
		return err
	}
	if t.WindowZone == "" {
		return input.Refuse("tz", `is needed with a window, to say whose hours those are, such as "Europe/Berlin" or "UTC"`)
	}
	return nil
}

// opening returns the first time, from the given one on, at which an attempt may start.
func (t *Terms) opening(from time.Time) time.Time {
	at, _ := t.findOpening(from) // Emitting the fire time, or starting the action, reports the error.
	return at
}

// findOpening fails only in a process that lacks a zone which the scheduling process knew.
func (t *Terms) findOpening(from time.Time) (time.Time, error) {
	if t.Window == "" {
		return from, nil
	}
	window, err := calendar.ParseWindow(t.Window, t.WindowZone)
	if err != nil {
		return from, err
	}
	return window.Opening(from), nil
}

// askedAt is the fire time before a window moved it. It makes the business key, since many actions share an opening.
func (e *entry) askedAt() time.Time { return orElse(e.AskedAt, e.DueAt) }

func (e *Event) setsFireTime() bool { return e.ActionID != "" && !e.DueAt.IsZero() }

// moveIntoWindow moves the fire time that an event gives its action to the next opening.
func (t *Timeline) moveIntoWindow(event *Event) error {
	if !event.setsFireTime() {
		return nil
	}
	terms := &event.Terms
	if e := t.find(event.ActionID); e != nil && (event.Type != action.TaskDebounced || !e.takesTermsOf(event)) {
		terms = &e.Terms
	}
	opening, err := terms.findOpening(event.DueAt)
	if !opening.Equal(event.DueAt) {
		event.AskedAt = orElse(event.AskedAt, event.DueAt)
		event.DueAt = opening
	}
	return err
}

// recordWindow notes what an event says about the action's window.
func (e *entry) recordWindow(event *Event) {
	if event.setsFireTime() {
		e.AskedAt = event.AskedAt
	}
	switch event.Type {
	case action.TaskPostponed:
		e.OpensAt = event.NextAt
	case action.TaskUpdated:
	default:
		e.OpensAt = time.Time{}
	}
}

// turnAt orders the waiting actions of a key. One that waits for its window holds up none that has other hours.
func (e *entry) turnAt() time.Time { return later(e.DueAt, e.OpensAt) }

// runsBefore reports whether a waiting action has its turn before another.
func (e *entry) runsBefore(other *entry) bool {
	switch {
	case !e.turnAt().Equal(other.turnAt()):
		return e.turnAt().Before(other.turnAt())
	case !e.DueAt.Equal(other.DueAt):
		return e.DueAt.Before(other.DueAt)
	}
	return e.askedAt().Before(other.askedAt())
}

// postponement returns the opening for which an action's next attempt has to wait, or zero if it need not.
func (e *entry) postponement(now time.Time) (time.Time, error) {
	if e.Window == "" || e.State != action.StateWaiting && e.State != action.StateRetrying {
		return time.Time{}, nil
	}
	start := later(e.readyAt(), now)
	opening, err := e.findOpening(start)
	if opening.Equal(start) {
		return time.Time{}, err
	}
	return opening, nil
}

// WindowClosed reports whether the next action is outside its window, so that [Upkeep] would postpone it.
func (t Timeline) WindowClosed(now time.Time) bool {
	e := t.next()
	if e == nil {
		return false
	}
	opening, _ := e.postponement(now) // The claim reports the error.
	return !opening.IsZero()
}

// postpone makes the actions whose next attempt would start outside their window wait for its opening.
func (d *decider) postpone() error {
	for e := range d.entries {
		if err := d.postponeAction(e); err != nil {
			return err
		}
	}
	return nil
}

func (d *decider) postponeAction(e *entry) error {
	opening, err := e.postponement(d.now)
	if !opening.IsZero() {
		d.emit(Event{Type: action.TaskPostponed, ActionID: e.ID, NextAt: opening})
	}
	return err
}
