package rules

import (
	"errors"
	"time"

	"github.com/unless/unless/action"
)

// ErrNewAction refuses a schedule that may only change an action in place, and would make one.
var ErrNewAction = errors.New("unless: the schedule would make a new action")

// debounce changes the key's debounced action in place.
// It reports false if the trigger is to make a new action instead.
func (s Schedule) debounce(d *decider, trigger Event) (done bool, err error) {
	t := &d.Timeline
	isLater := func(e *entry) bool { return s.Unstamped || s.IssuedAt.After(e.rank()) }
	var waiting *entry
	for e := range d.entries {
		switch {
		case e.Mode != action.ModeDebounce || !d.sees(e):
		case e.State == action.StateWaiting:
			waiting = e
		case !isLater(e):
			// Had it arrived in order, it would have become a part of that action.
			d.answerRepeat(e)
			return true, nil
		}
	}
	if waiting == nil {
		return false, nil
	}
	trigger.Type = action.TaskDebounced
	trigger.ActionID = waiting.ID
	trigger.Mode = ""
	first := waiting.firstIssuedAt()
	// This is the action that the trigger would make on its own.
	alone := &entry{ID: s.ID, Stamp: s.Stamp, Terms: s.Terms, DueAt: s.opening(trigger.DueAt), Arrival: t.Arrivals + 1}
	switch {
	case isLater(waiting):
		trigger.DueAt = capped(s.When.From(s.IssuedAt), first, s.MaxWait)
	case s.IssuedAt.Equal(waiting.IssuedAt):
		d.answer(action.Duplicate, waiting)
		return true, nil
	case t.nullifier(alone) != nil:
		d.answer(action.Cancelled, nil)
		return true, nil
	case !s.IssuedAt.Before(first):
		d.answer(action.Scheduled, waiting)
		return true, nil
	default:
		// It is the first trigger after all, and max_wait counts from it.
		trigger = Event{
			Type:     action.TaskDebounced,
			ActionID: waiting.ID,
			Stamp:    Stamp{IssuedAt: trigger.IssuedAt},
			DueAt:    capped(waiting.askedAt(), trigger.IssuedAt, waiting.MaxWait),
		}
	}
	if t.holderOf(trigger.DueAt, waiting) != nil {
		d.answer(action.Duplicate, waiting)
		return true, nil
	}
	if isLater(waiting) {
		d.Data = s.Payload
	}
	d.emit(trigger)
	if c := t.nullifier(waiting); c != nil {
		d.emitCancelled(waiting, c.IssuedAt, c.Reason)
		d.answer(action.Cancelled, waiting)
	} else {
		d.answer(action.Scheduled, waiting)
	}
	return true, nil
}

// capped returns the fire time, or the end of the longest wait if that comes first. A maxWait of 0 is no limit.
func capped(due, firstStamp time.Time, maxWait time.Duration) time.Time {
	if maxWait == 0 {
		return due
	}
	return sooner(due, roundUp(firstStamp.Add(maxWait)))
}

func (e *entry) firstIssuedAt() time.Time { return orElse(e.FirstIssuedAt, e.IssuedAt) }

// takesTermsOf reports whether a trigger is the action's latest.
func (e *entry) takesTermsOf(trigger *Event) bool {
	return trigger.Unstamped || trigger.IssuedAt.After(e.rank())
}

func (t *Timeline) applyTrigger(e *entry, trigger *Event) {
	e.FirstIssuedAt = sooner(e.firstIssuedAt(), trigger.IssuedAt)
	if e.takesTermsOf(trigger) {
		t.Arrivals++
		e.Rank = t.rankOf(trigger)
		e.Stamp, e.StampSeq = e.raisedTo(trigger.Stamp), 0
		e.Terms, e.Arrival = trigger.Terms, t.Arrivals
		e.replacePayload(trigger.Encoded)
	}
	// If every trigger began the grace anew, steady triggers would hold the action back past its max_wait, for ever.
	if !e.DueAt.Equal(trigger.DueAt) {
		e.DueAt, e.NextAt = trigger.DueAt, time.Time{}
		e.startGrace(trigger.At)
	}
}
