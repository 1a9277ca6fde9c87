package action

import (
	"cmp"
	"time"
)

// Mode says what a schedule does about the other actions of its key.
type Mode string

const (
	// ModeReplace cancels the earlier actions that have not fired: a debounce. It is the default.
	ModeReplace Mode = "replace"
	// ModeAdd leaves actions with other fire times alone: three reminders for one appointment.
	ModeAdd Mode = "add"
	// ModeKeep schedules only if no action is waiting.
	ModeKeep Mode = "keep"
)

// reasonReplaced is the reason of a cancellation that a schedule caused.
const reasonReplaced = "replaced"

// Schedule is the command that makes an action.
type Schedule struct {
	// ID is the action's id. GeneratedID says that it is not the caller's own.
	ID          string
	GeneratedID bool
	// IssuedAt is the stamp. Unstamped says that it is only the time of the
	// call, so that the command counts as later than all on the timeline.
	IssuedAt    time.Time
	Unstamped   bool
	When        When
	Mode        Mode
	Grace       time.Duration
	StartWithin time.Duration
	Payload     []byte
	TraceParent string
	TraceState  string
}

func (s Schedule) validate(now time.Time) error {
	if err := cmp.Or(
		validateText("id", s.ID, maxIDBytes),
		validateStamp(s.IssuedAt, now),
		s.When.validate(s.IssuedAt, now),
		validateSpan("grace", s.Grace),
		validateSpan("start_within", s.StartWithin),
	); err != nil {
		return err
	}
	switch {
	case s.Mode != "" && s.Mode != ModeReplace && s.Mode != ModeAdd && s.Mode != ModeKeep:
		return refuse("mode", "must be replace, add or keep, not %.32q", s.Mode)
	case s.StartWithin > 0 && s.Grace >= s.StartWithin:
		return refuse("grace", "(%s) must be shorter than start_within (%s)", s.Grace, s.StartWithin)
	case len(s.Payload) > maxPayloadBytes:
		return refuse("payload", "is %d bytes; the limit is 256 KiB", len(s.Payload))
	}
	return nil
}

func (s Schedule) decide(d *decider) error {
	t := &d.Timeline
	scheduled := s.event()
	if original := s.repeatOf(t, &scheduled); original != nil {
		if original.State == StateCancelled {
			d.answer(Cancelled, original)
		} else {
			d.answer(Duplicate, original)
		}
		return nil
	}
	if !s.Unstamped && (s.IssuedAt.Before(d.now.Add(-d.retention)) || !s.IssuedAt.After(t.Forgotten)) {
		d.answer(Stale, nil)
		return nil
	}
	standing := t.first(func(e *entry) bool {
		return e.DueAt.Equal(scheduled.DueAt) && e.State != StateWaiting && e.State != StateCancelled
	})
	if standing == nil && s.Mode == ModeKeep {
		standing = t.first(func(e *entry) bool { return e.State == StateWaiting })
	}
	if standing != nil {
		d.answer(Duplicate, standing)
		return nil
	}

	d.Data = s.Payload
	d.emit(scheduled)
	if d.broken != nil {
		return d.broken
	}
	return d.admit(t.find(s.ID))
}

// admit settles who wins between a new action and all that is remembered.
func (d *decider) admit(made *entry) error {
	t := &d.Timeline
	for e := range d.entries {
		if e.State == StateWaiting && made.supersedes(e) {
			d.emit(Event{Type: TaskCancelled, ActionID: e.ID, IssuedAt: made.IssuedAt, Reason: reasonReplaced})
			d.Replaced = append(d.Replaced, t.view(e))
		}
	}
	for i := range t.Cancels {
		if c := &t.Cancels[i]; c.covers(made) && c.nullifies(made) {
			d.emit(Event{Type: TaskCancelled, ActionID: made.ID, IssuedAt: c.IssuedAt, Reason: c.Reason})
			d.answer(Cancelled, made)
			return nil
		}
	}
	if winner := t.first(func(e *entry) bool { return e.supersedes(made) }); winner != nil {
		d.emit(Event{Type: TaskCancelled, ActionID: made.ID, IssuedAt: winner.IssuedAt, Reason: reasonReplaced})
		d.answer(Cancelled, made)
		return nil
	}
	if t.count(func(e *entry) bool { return !e.State.Settled() }) > maxUnsettled {
		return refuse("key", "already has %d unsettled actions, which is the limit", maxUnsettled)
	}
	d.answer(Scheduled, made)
	return nil
}

func (s Schedule) event() Event {
	event := Event{
		Type: TaskScheduled, ActionID: s.ID, IssuedAt: s.IssuedAt.UTC(), Unstamped: s.Unstamped,
		DueAt: s.When.From(s.IssuedAt), Grace: s.Grace, StartWithin: s.StartWithin,
	}
	if s.Mode != ModeReplace {
		event.Mode = s.Mode
	}
	if len(s.TraceParent) <= maxTraceBytes {
		event.TraceParent = s.TraceParent
	}
	if len(s.TraceState) <= maxTraceBytes {
		event.TraceState = s.TraceState
	}
	return event
}

// repeatOf finds the remembered action that this schedule only repeats.
func (s Schedule) repeatOf(t *Timeline, scheduled *Event) *entry {
	if e := t.find(s.ID); e != nil || !s.GeneratedID || s.Unstamped {
		return e
	}
	return t.latest(func(e *entry) bool {
		// A replace is no repeat of an add: dropping it would make their order matter.
		doesAsMuch := e.replaces() || scheduled.Mode != ""
		return doesAsMuch && e.IssuedAt.Equal(scheduled.IssuedAt) && orElse(e.FirstDueAt, e.DueAt).Equal(scheduled.DueAt)
	})
}

func (e *entry) supersedes(earlier *entry) bool {
	if e.compare(earlier) <= 0 {
		return false
	}
	return e.DueAt.Equal(earlier.DueAt) || e.replaces() && e.IssuedAt.Before(earlier.DueAt)
}
