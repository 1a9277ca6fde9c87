package rules

import (
	"cmp"
	"slices"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/input"
)

// Cancel is the command that takes actions back.
type Cancel struct {
	// ID limits the cancel to one action, whenever that was issued.
	ID     string
	Tenant string
	// Item limits it to one item of a digest.
	Item string
	// SeriesID limits it to that series and its waiting occurrences.
	SeriesID string
	Stamp
	// Force also stops actions that have fired.
	Force bool
	// Seal also covers actions that are issued later.
	Seal   bool
	Reason string
}

func (c Cancel) validate(now time.Time) error {
	if c.Seal && c.ID != "" {
		return input.Refuse("seal", "covers every action of the key, so it cannot go with an id")
	}
	return cmp.Or(
		input.ValidateOptionalID(c.ID),
		c.validateItem(),
		input.ValidateStamp(c.IssuedAt, now),
		input.ValidateStampAge(c.IssuedAt, now),
	)
}

func (c Cancel) decide(d *decider) error {
	if c.Item != "" {
		return c.decideItem(d)
	}
	if c.SeriesID != "" {
		return c.decideSeries(d)
	}
	cancel := c.remembered(d)
	covered := func(e *entry) bool { return covers(&cancel, e) }
	coversSeries := d.Timeline.Series != nil && endsSeries(&cancel, d.Timeline.Series.asEntry())
	firstEvent, err := d.cancelCovered(&cancel, coversSeries, covered)
	if err != nil {
		return err
	}
	d.cancelOlderItems(&cancel)
	for e := range d.entries {
		if e.State == action.StateWaiting && !covers(&cancel, e) && d.sees(e) {
			d.Spared = append(d.Spared, d.Timeline.view(e))
		}
	}

	d.WillRun = d.willRun(&cancel, "")

	d.shortenReasonsFrom(firstEvent + maxWholeReasons)
	if len(d.Events) == firstEvent {
		d.emit(Event{
			Type:    action.CancelRecorded,
			Stamp:   Stamp{IssuedAt: cancel.IssuedAt},
			Reason:  cancel.Reason,
			Outcome: d.Outcome,
		})
	}
	d.Events[firstEvent].Cancel = &cancel
	d.Timeline.remember(&cancel)
	return nil
}

// shortenReasonsFrom cuts the reasons of the events from that index on, if the key has labels, a series or skips.
// With those, a long reason in every event of a full key would not fit in a message.
func (d *decider) shortenReasonsFrom(first int) {
	t := &d.Timeline
	isLarge := func(e *entry) bool { return e.labelled() || e.SeriesID != "" }
	if t.Series == nil && len(t.Skips) == 0 && t.first(isLarge) == nil {
		return
	}
	for i := first; i < len(d.Events); i++ {
		d.Events[i].Reason = input.ClipTo(d.Events[i].Reason, input.MaxSnoozeCauseBytes)
	}
}

// emitCancelled records that a waiting action is cancelled by a command with this stamp.
func (d *decider) emitCancelled(e *entry, stamp time.Time, reason string) {
	d.emit(Event{Type: action.TaskCancelled, ActionID: e.ID, Stamp: Stamp{IssuedAt: stamp}, Reason: reason})
}

// cancelCovered cancels and answers for the covered actions.
// It returns the index of the first event that the cancel itself caused.
func (d *decider) cancelCovered(c *RememberedCancel, coversSeries bool, covered func(*entry) bool) (int, error) {
	firstEvent := len(d.Events)
	d.SeriesEnded = coversSeries
	if coversSeries {
		if err := d.cancelSeries(c); err != nil {
			return 0, err
		}
	}
	if err := d.moveOn(); err != nil {
		return 0, err
	}
	if !coversSeries {
		firstEvent = len(d.Events)
	}
	// A paused series has nothing to take back, and the occurrence that ran before the pause says nothing of this
	// cancel.
	wasPaused := coversSeries && d.Timeline.Series.Paused
	for e := range d.entries {
		if covered(e) && (e.State.Live() || predates(c, e) || c.Force && e.State.Parked()) {
			d.answer(d.cancelOne(c, e), e)
		}
	}
	latest := d.Timeline.latest(func(e *entry) bool { return covered(e) && (!wasPaused || e.SeriesID == "") })
	if latest != nil && d.standsInFor(latest, d.Answers) {
		d.answer(d.cancelOne(c, latest), latest)
	}
	d.Outcome = overall(d.Answers)
	if d.Outcome == action.Registered && coversSeries {
		d.Outcome = action.Cancelled
	}
	return firstEvent, nil
}

// standsInFor reports whether a cancel must also answer for the latest action that it covers.
// That is so if it has no other answer, or if that action has started and supersedes all those answered for, as after
// "send now". The caller would otherwise be told "cancelled" though the work was done.
func (d *decider) standsInFor(latest *entry, answers []Answer) bool {
	return !slices.ContainsFunc(answers, func(a Answer) bool {
		return !latest.hasStarted() || !latest.supersedes(d.Timeline.find(a.Action.ID))
	})
}

// remembered returns the cancel as the timeline keeps it. A repeated cancel keeps the arrival number of the original,
// so that it does not cover an unstamped schedule that arrived between the two.
func (c Cancel) remembered(d *decider) RememberedCancel {
	if c.Seal && c.Tenant == "" {
		c.Tenant = d.Timeline.tenantOfSeal()
	}
	for _, old := range slices.Backward(d.Timeline.Cancels) {
		sameOptions := old.ID == c.ID && old.Force == c.Force && old.Seal == c.Seal && old.Tenant == c.Tenant
		if !c.Unstamped && old.IssuedAt.Equal(c.IssuedAt) && sameOptions && old.Item == c.itemHash() {
			return old
		}
	}
	erased := !c.Unstamped && !c.IssuedAt.After(d.Timeline.ErasedAt)
	if erased {
		c.Reason = "" // The cancel was issued before the erase, so its text counts as erased too.
	}
	return RememberedCancel{
		Stamp:     c.inUTC(),
		ArrivedAt: d.now,
		Arrival:   d.Timeline.Arrivals + 1,
		ID:        c.ID,
		Item:      c.itemHash(),
		Force:     c.Force,
		Seal:      c.Seal,
		Reason:    input.Clip(c.Reason),
		Tenant:    c.Tenant,
		Erased:    erased && c.Seal,
	}
}

// remember keeps a cancel, unless it is a repeat.
func (t *Timeline) remember(c *RememberedCancel) {
	if c != nil && c.Arrival > t.Arrivals {
		t.Arrivals = c.Arrival
		t.Cancels = append(t.Cancels, *c)
		if c.Item != "" {
			t.Cancels[len(t.Cancels)-1].Reason = "" // A key remembers too many of these for that. Its event has it.
		}
	}
}

func (d *decider) cancelOne(c *RememberedCancel, e *entry) action.Outcome {
	cause := Event{ActionID: e.ID, Stamp: Stamp{IssuedAt: c.IssuedAt}, Reason: c.Reason}
	switch {
	case e.State == action.StateCancelled || e.State == action.StateMissed:
		return action.Cancelled
	case e.State == action.StateWaiting && nullifies(c, e):
		d.emitAs(action.TaskCancelled, cause)
		if c.ID != "" && e.SeriesID != "" {
			d.rememberSkipOf(e, c.IssuedAt)
		}
		return action.Cancelled
	case e.State == action.StateCompensating || e.State == action.StateCompensated:
		return action.Compensating
	case c.Force && e.State == action.StateStarted:
		if !e.Stopping {
			d.emitAs(action.TaskStopRequested, cause)
		}
		return action.Stopping
	case c.Force && (e.State == action.StateRetrying || e.State.Parked()):
		wasLive := e.State.Live()
		d.emitAs(action.TaskAborted, cause)
		if wasLive && e.Undoable {
			d.emitAs(action.CompensationRequested, cause)
		}
		return action.Stopping
	case e.Undoable && predates(c, e):
		d.askForUndo(e, cause)
		return action.Compensating
	default:
		return action.TooLate
	}
}

// overall returns the outcome of a whole cancel, which is the worst of its answers.
func overall(answers []Answer) action.Outcome {
	worstFirst := [...]action.Outcome{action.TooLate, action.Stopping, action.Compensating, action.Cancelled}
	for _, outcome := range worstFirst {
		if slices.ContainsFunc(answers, func(a Answer) bool { return a.Outcome == outcome }) {
			return outcome
		}
	}
	return action.Registered
}

// covers reports whether a cancel is about an action: by its id, or because the action was issued first.
func covers(c *RememberedCancel, e *entry) bool {
	switch {
	case OtherTenants(c.Tenant, e.Tenant), c.Item != "":
		return false
	case c.ID != "":
		return c.ID == e.ID || e.isStepOf(c.ID)
	case c.Seal, c.Unstamped && c.Arrival > e.Arrival:
		return true
	case e.Unstamped && e.Arrival > c.Arrival:
		return false
	default:
		return !e.IssuedAt.After(c.IssuedAt)
	}
}

// nullifier returns a remembered cancel that nullifies the action, or nil.
func (t *Timeline) nullifier(e *entry) *RememberedCancel {
	for i := range t.Cancels {
		if c := &t.Cancels[i]; covers(c, e) && nullifies(c, e) {
			return c
		}
	}
	return nil
}

// predates reports whether a cancel was issued before an action's fire time.
func predates(c *RememberedCancel, e *entry) bool { return c.IssuedAt.Before(e.DueAt) }

// nullifies reports whether a cancel that covers a waiting action keeps it from starting.
func nullifies(c *RememberedCancel, e *entry) bool { return c.Force || predates(c, e) }
