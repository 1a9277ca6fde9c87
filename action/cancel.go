package action

import (
	"cmp"
	"slices"
	"time"
)

// Cancel is the command that takes actions back.
type Cancel struct {
	// ID limits the cancel to one action, whenever that was issued.
	ID string
	// IssuedAt and Unstamped are as in [Schedule].
	IssuedAt  time.Time
	Unstamped bool
	// Force also stops actions that have fired.
	Force bool
	// Seal also covers actions that are issued later.
	Seal   bool
	Reason string
}

func (c Cancel) validate(now time.Time) error {
	if c.Seal && c.ID != "" {
		return refuse("seal", "covers every action of the key, so it cannot go with an id")
	}
	return cmp.Or(validateOptionalID(c.ID), validateStamp(c.IssuedAt, now))
}

func (c Cancel) decide(d *decider) error {
	cancel := c.remembered(d)
	firstEvent := len(d.Events)
	for e := range d.entries {
		if cancel.covers(e) && (e.State.Live() || cancel.predates(e) || cancel.Force && e.State.Parked()) {
			d.answer(d.cancelOne(&cancel, e), e)
		}
	}
	if e := d.Timeline.latest(cancel.covers); e != nil && d.standsInFor(e, d.Answers) {
		d.answer(d.cancelOne(&cancel, e), e)
	}
	d.Outcome = overall(d.Answers)

	if len(d.Events) == firstEvent {
		d.emit(Event{Type: CancelRecorded, IssuedAt: cancel.IssuedAt, Reason: cancel.Reason, Outcome: d.Outcome})
	}
	d.Events[firstEvent].Cancel = &cancel
	d.Timeline.remember(&cancel)
	return nil
}

// standsInFor reports whether the answers would mislead without the latest action: there are none,
// or it has run in place of them all, as after "send now", and "cancelled" would hide that.
func (d *decider) standsInFor(latest *entry, answers []Answer) bool {
	return !slices.ContainsFunc(answers, func(a Answer) bool {
		return !latest.hasStarted() || !latest.supersedes(d.Timeline.find(a.Action.ID))
	})
}

// remembered returns the cancel as the timeline keeps it. A repeat keeps the
// place of the original, so it covers nothing that came unstamped in between.
func (c Cancel) remembered(d *decider) RememberedCancel {
	for _, old := range slices.Backward(d.Timeline.Cancels) {
		if !c.Unstamped && old.IssuedAt.Equal(c.IssuedAt) && old.ID == c.ID && old.Force == c.Force && old.Seal == c.Seal {
			return old
		}
	}
	return RememberedCancel{
		IssuedAt: c.IssuedAt.UTC(), ArrivedAt: d.now, Arrival: d.Timeline.Arrivals + 1, Unstamped: c.Unstamped,
		ID: c.ID, Force: c.Force, Seal: c.Seal, Reason: clip(c.Reason),
	}
}

// remember keeps a cancel, unless it is a repeat.
func (t *Timeline) remember(c *RememberedCancel) {
	if c != nil && c.Arrival > t.Arrivals {
		t.Arrivals = c.Arrival
		t.Cancels = append(t.Cancels, *c)
	}
}

func (d *decider) cancelOne(c *RememberedCancel, e *entry) Outcome {
	cause := Event{ActionID: e.ID, IssuedAt: c.IssuedAt, Reason: c.Reason}
	switch {
	case e.State == StateCancelled || e.State == StateMissed:
		return Cancelled
	case e.State == StateWaiting && c.nullifies(e):
		d.emitAs(TaskCancelled, cause)
		return Cancelled
	case e.State == StateCompensating || e.State == StateCompensated:
		return Compensating
	case c.Force && e.State == StateStarted:
		if !e.Stopping {
			d.emitAs(TaskStopRequested, cause)
		}
		return Stopping
	case c.Force && (e.State == StateRetrying || e.State.Parked()):
		wasLive := e.State.Live()
		d.emitAs(TaskAborted, cause)
		if wasLive && e.Undoable {
			d.emitAs(CompensationRequested, cause)
		}
		return Stopping
	case e.Undoable && c.predates(e):
		d.askForUndo(e, cause)
		return Compensating
	default:
		return TooLate
	}
}

func overall(answers []Answer) Outcome {
	for _, outcome := range [...]Outcome{TooLate, Stopping, Compensating, Cancelled} {
		if slices.ContainsFunc(answers, func(a Answer) bool { return a.Outcome == outcome }) {
			return outcome
		}
	}
	return Registered
}

func (c *RememberedCancel) covers(e *entry) bool {
	switch {
	case c.ID != "":
		return c.ID == e.ID
	case c.Seal, c.Unstamped && c.Arrival > e.Arrival:
		return true
	case e.Unstamped && e.Arrival > c.Arrival:
		return false
	default:
		return !e.IssuedAt.After(c.IssuedAt)
	}
}

func (c *RememberedCancel) predates(e *entry) bool { return c.IssuedAt.Before(e.DueAt) }

func (c *RememberedCancel) nullifies(e *entry) bool { return c.Force || c.predates(e) }
