package rules

import (
	"cmp"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/input"
)

// Reschedule is the command that moves a waiting action before its fire time.
type Reschedule struct {
	// ID is needed only if several actions are waiting.
	ID     string
	Tenant string
	When   When
	// IfVersion, unless it is nil, is the version that the action must have.
	IfVersion *int64
}

func (r Reschedule) validate(now time.Time) error {
	if r.When.IsSequence() {
		return input.Refuse("at", "must be one fire time; to change a sequence, schedule it again")
	}
	if r.When.repeats {
		return input.Refuse("at", "must be one fire time; to change a series, schedule it again")
	}
	return cmp.Or(
		input.ValidateOptionalID(r.ID),
		validateIfVersion(r.IfVersion),
		r.When.validate(now, now),
		validateAge(r.When, now, now),
	)
}

func (r Reschedule) decide(d *decider) error {
	e, err := d.choose(r.ID, func(e *entry) bool { return e.State == action.StateWaiting && d.now.Before(e.DueAt) })
	if err != nil {
		return err
	}
	if e == nil {
		d.answerNotWaiting(r.ID)
		return nil
	}
	if !e.meets(r.IfVersion) {
		d.answer(action.Conflict, e)
		return nil
	}
	due := r.When.From(d.now)
	if d.Timeline.holderOf(due, e) != nil {
		d.answer(action.Duplicate, e)
		return nil
	}
	if err := d.Timeline.checkStepOrder(e, r.When, due); err != nil {
		return err
	}
	// The series makes its next occurrence once this one has been moved.
	if e == d.Timeline.nextOccurrence() {
		if err := d.Timeline.checkRoom(1); err != nil {
			return err
		}
	}
	d.emit(Event{Type: action.TaskRescheduled, ActionID: e.ID, DueAt: due})
	d.answer(action.Rescheduled, e)
	return nil
}

// answerNotWaiting answers a command that has found no waiting action to change.
func (d *decider) answerNotWaiting(id string) {
	last := d.Timeline.latest(func(e *entry) bool { return d.names(id, e) })
	if last == nil || last.State == action.StateCancelled {
		d.answer(action.NotFound, nil)
	} else {
		d.answer(action.TooLate, last)
	}
}

// Retry is the command that puts a parked action back, with fresh attempts.
type Retry struct {
	// ID is needed only if several actions are candidates.
	ID     string
	Tenant string
	// Force also retries an action that is superseded.
	Force bool
	// Now also makes an action that waits for its next attempt a candidate, and ends its wait.
	Now bool
}

func (r Retry) validate(time.Time) error { return input.ValidateOptionalID(r.ID) }

func (r Retry) decide(d *decider) error {
	e, err := d.choose(r.ID, func(e *entry) bool { return e.State.Parked() || r.Now && e.isBetweenAttempts() })
	switch {
	case err != nil:
		return err
	case e == nil:
		// The deadline may have just ended what the caller saw retrying.
		last := d.Timeline.latest(func(e *entry) bool { return d.names(r.ID, e) && e.hasStarted() })
		if last != nil && last.State == action.StateAborted && d.hasPassed(last.deadline()) {
			d.answer(action.TooLate, last)
		} else {
			d.answer(action.NotFound, nil)
		}
		return nil
	case e.State.Live():
		if e.NextAt.After(d.now) {
			d.emit(Event{Type: action.TaskExpedited, ActionID: e.ID})
		}
	case e.State == action.StateFailed && d.hasPassed(e.deadline()):
		d.answer(action.TooLate, e)
		return nil
	case !r.Force && d.Timeline.Superseded(e.ID):
		d.answer(action.Superseded, e)
		return nil
	case e.State == action.StateFailed:
		d.emit(Event{Type: action.TaskRetried, ActionID: e.ID})
	default:
		d.emit(Event{Type: action.CompensationRetried, ActionID: e.ID})
	}
	if err := d.postponeAction(e); err != nil {
		return err
	}
	d.answer(action.Retried, e)
	return nil
}

// isBetweenAttempts reports whether the action has had an attempt, and waits for the next.
func (e *entry) isBetweenAttempts() bool { return e.State.Live() && e.hasStarted() && e.Lease == nil }

// Compensate is the command that asks for the undo of an action that has started.
type Compensate struct {
	// ID is needed only if several actions have started.
	ID     string
	Tenant string
}

func (c Compensate) validate(time.Time) error { return input.ValidateOptionalID(c.ID) }

func (c Compensate) decide(d *decider) error {
	e, err := d.choose(c.ID, func(e *entry) bool { return c.ID != "" || e.hasStarted() })
	switch {
	case err != nil:
		return err
	case e == nil:
		d.answer(action.NotFound, nil)
	case e.State == action.StateCompensating || e.State == action.StateCompensated:
		d.answer(action.Compensating, e)
	case e.Undoable:
		d.askForUndo(e, Event{ActionID: e.ID})
		d.answer(action.Compensating, e)
	default:
		d.answer(action.NotCompensable, e)
	}
	return nil
}

// askForUndo sets an undoable action on its way to being compensated.
func (d *decider) askForUndo(e *entry, cause Event) {
	switch {
	case e.UndoAsked:
	case e.State == action.StateStarted:
		cause.Undo = true
		d.emitAs(action.TaskStopRequested, cause)
	case e.State == action.StateCompensationFailed:
		d.emitAs(action.CompensationRetried, cause)
	default:
		d.emitAs(action.CompensationRequested, cause)
	}
}

// names reports whether a command with this id, or with none, may be about an action.
func (d *decider) names(id string, e *entry) bool { return (id == "" || e.ID == id) && d.sees(e) }

// choose returns the one candidate that a command is about, or nil if there is none.
func (d *decider) choose(id string, candidate func(*entry) bool) (*entry, error) {
	match := func(e *entry) bool { return d.names(id, e) && candidate(e) }
	if n := d.Timeline.count(match); n > 1 {
		return nil, input.Refuse("id", "is needed, as %d actions of this key are candidates", n)
	}
	return d.Timeline.first(match), nil
}
