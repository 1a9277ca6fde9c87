package rules

import (
	"cmp"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/input"
)

// reasonReplaced is the reason of a cancellation that a schedule caused.
const reasonReplaced = "replaced"

// MaxBaggageBytes bounds the W3C baggage that a schedule keeps.
const MaxBaggageBytes = 1 << 10

// Schedule is the command that makes an action, or declares a series if its When repeats.
type Schedule struct {
	// ID is the action's id, or the series'. GeneratedID says that it is not the caller's own.
	ID          string
	GeneratedID bool
	Stamp
	Terms
	When        When
	Mode        action.Mode
	Item        string
	Payload     []byte
	TraceParent string
	TraceState  string
	Baggage     string
	// Encoded says that a codec made the payload.
	Encoded bool
	// Compared answers [ErrComparePayloads].
	Compared Comparison
	// InPlaceOnly says that storage has room only for a change of a debounced action. A new one gets [ErrNewAction].
	InPlaceOnly bool
	// Import is set if the action or series comes from an export.
	Import *Import
	// OwnGiveUp says that GiveUpAfter is the caller's own, and not the kind's. No step then gives up for the next.
	OwnGiveUp bool
}

func (s Schedule) validate(now time.Time) error {
	if s.When.repeats && s.Window != "" {
		return input.Refuse("window", "cannot go with a series: give its rule those hours instead")
	}
	err := cmp.Or(
		input.ValidateID(s.ID),
		input.ValidateStamp(s.IssuedAt, now),
		input.ValidateStampAge(s.IssuedAt, now),
		s.When.validate(s.IssuedAt, now),
		validateAge(s.When, s.IssuedAt, now),
		s.Terms.validate(),
		s.validateDigest(),
		input.ValidatePayload(s.Payload, s.Encoded),
	)
	if err == nil && s.Import != nil {
		err = cmp.Or(s.Import.validate(s.When, now), s.Import.Step.validate(s.ID))
	}
	if err != nil {
		return err
	}
	switch {
	case !isMode(s.Mode):
		return input.Refuse("mode", "must be digest, debounce, replace, add or keep, not %.32q", s.Mode)
	case s.MaxWait > 0 && s.Mode != action.ModeDebounce && s.Mode != action.ModeDigest:
		return input.Refuse("max_wait", "goes only with the mode debounce or digest")
	case s.When.repeats:
		return s.validateSeries()
	case s.When.IsSequence():
		return s.validateSequence()
	}
	return nil
}

func isMode(mode action.Mode) bool {
	switch mode {
	case "", action.ModeReplace, action.ModeAdd, action.ModeKeep, action.ModeDebounce, action.ModeDigest:
		return true
	}
	return false
}

func (s Schedule) decide(d *decider) error {
	var err error
	switch {
	case s.Import != nil:
		return s.decideImport(d)
	case s.When.IsSequence():
		err = s.decideSequence(d)
	case s.Mode == action.ModeDigest:
		err = s.decideItem(d)
	case !s.When.repeats:
		err = s.decideSingle(d)
	case d.Timeline.SeriesSealed:
		d.Outcome, d.Series = action.Cancelled, d.Timeline.SeriesView()
	default:
		err = s.declare(d)
	}
	if d.Outcome == action.Scheduled || d.Outcome == action.Duplicate {
		s.listSpared(d)
	}
	return err
}

// listSpared tells the caller of the waiting actions that it meant to replace, and that will still run.
func (s Schedule) listSpared(d *decider) {
	for e := range d.entries {
		if e.State == action.StateWaiting && d.sees(e) && s.standsInPlaceOf(d, e) {
			d.Spared = append(d.Spared, d.Timeline.view(e))
		}
	}
}

func (s Schedule) standsInPlaceOf(d *decider, e *entry) bool {
	if s.When.repeats {
		return e.SeriesID != "" && e.SeriesID != d.Series.ID
	}
	replaces := s.Mode == "" || s.Mode == action.ModeReplace
	return replaces && e.SeriesID == "" && !d.answersFor(e)
}

func (s Schedule) decideSingle(d *decider) error {
	t := &d.Timeline
	scheduled := s.event()
	scheduled.OwnID = s.hasOwnID()
	if original := s.repeatOf(t, &scheduled); original != nil {
		d.answerRepeat(original)
		return nil
	}
	if s.isStale(d) {
		d.answer(action.Stale, nil)
		return nil
	}
	if t.hasTombstone(s.Tenant, s.ID) {
		d.answer(action.Cancelled, nil)
		return nil
	}
	if s.Mode == action.ModeDebounce {
		if done, err := s.debounce(d, scheduled); done {
			return err
		}
	}
	standing := t.standingAt(scheduled.DueAt)
	if standing == nil && s.Mode == action.ModeKeep {
		standing = t.first(func(e *entry) bool { return e.State == action.StateWaiting && e.SeriesID == "" && d.sees(e) })
	}
	if standing != nil {
		d.answer(action.Duplicate, standing)
		return nil
	}
	if s.InPlaceOnly {
		return ErrNewAction
	}

	d.Data = s.Payload
	d.emit(scheduled)
	if d.broken != nil {
		return d.broken
	}
	return d.applyOverrides(t.find(s.ID))
}

// standingAt returns the action with this fire time's business key that has started or was missed, or nil.
func (t *Timeline) standingAt(due time.Time) *entry {
	return t.first(func(e *entry) bool {
		return e.askedAt().Equal(due) && e.State != action.StateWaiting && e.State != action.StateCancelled
	})
}

// isStale reports whether the key may have forgotten a cancel or a schedule that overrides this one.
func (s Schedule) isStale(d *decider) bool {
	if s.Unstamped {
		return false
	}
	horizon := d.now.Add(-d.retention)
	return s.IssuedAt.Before(horizon) || !s.IssuedAt.After(d.Timeline.Forgotten)
}

func (d *decider) answerRepeat(original *entry) {
	if original.State == action.StateCancelled {
		d.answer(action.Cancelled, original)
	} else {
		d.answer(action.Duplicate, original)
	}
}

// applyOverrides cancels the waiting actions that a new one supersedes, and the new one if a remembered cancel or
// schedule overrides it.
func (d *decider) applyOverrides(made *entry) error {
	d.moveDigestAside(made)
	t := &d.Timeline
	supersedes := func(e, earlier *entry) bool { return e.supersedes(earlier) && !t.exportedTogether(e, earlier) }
	for e := range d.entries {
		if e.State == action.StateWaiting && supersedes(made, e) {
			d.emitCancelled(e, made.IssuedAt, reasonReplaced)
			d.Replaced = append(d.Replaced, t.view(e))
		}
	}
	if made.replaces() {
		replaced := func(item *entry) bool { return supersedes(made, item) }
		d.withdrawWhere(replaced, Event{Stamp: Stamp{IssuedAt: made.IssuedAt}, Reason: reasonReplaced})
	}
	if c := t.nullifier(made); c != nil {
		d.emitCancelled(made, c.IssuedAt, c.Reason)
		d.answer(action.Cancelled, made)
		return nil
	}
	if winner := t.first(func(e *entry) bool { return supersedes(e, made) }); winner != nil {
		d.emitCancelled(made, winner.IssuedAt, reasonReplaced)
		d.answer(action.Cancelled, made)
		return nil
	}
	// An occurrence that was moved here gives way, as the series' next one does.
	if moved := t.holderOf(made.askedAt(), made); moved != nil && moved.State == action.StateWaiting {
		d.emitCancelled(moved, made.IssuedAt, reasonReplaced)
		d.Replaced = append(d.Replaced, t.view(moved))
	}
	d.answer(action.Scheduled, made)
	return t.checkRoom(0)
}

// checkRoom refuses a command after which the key has too many actions, if that many more are made.
func (t *Timeline) checkRoom(more int) error {
	if t.unsettled()+more > maxUnsettled {
		return input.Refuse("key", "already has %d unsettled actions, which is the limit", maxUnsettled)
	}
	return nil
}

func (t *Timeline) unsettled() int { return t.count(func(e *entry) bool { return !e.State.Settled() }) }

func (s Schedule) event() Event {
	event := Event{
		Type:     action.TaskScheduled,
		ActionID: s.ID,
		Stamp:    s.inUTC(),
		Terms:    s.Terms,
		DueAt:    capped(s.When.From(s.IssuedAt), s.IssuedAt.UTC(), s.MaxWait),
		Encoded:  s.Encoded,
	}
	if len(s.Baggage) <= MaxBaggageBytes {
		event.Baggage = s.Baggage
	}
	if s.Mode != action.ModeReplace {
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
	if e := t.scheduledWith(s.ID); e != nil {
		return e
	}
	// Without an id of the caller's, only the same stamp and fire time show a repeat. A debounce finds its own.
	if !s.GeneratedID || s.Unstamped || s.Mode == action.ModeDebounce {
		return nil
	}
	return t.latest(func(e *entry) bool {
		// A replace also cancels earlier actions.
		// Dropped as a repeat of an add, its effect would depend on which came first.
		doesAsMuch := e.replaces() || scheduled.Mode != ""
		sameTimes := e.IssuedAt.Equal(scheduled.IssuedAt) && e.firstDueAt().Equal(scheduled.DueAt)
		return e.SeriesID == "" && e.Step == nil && doesAsMuch && sameTimes && !OtherTenants(s.Tenant, e.Tenant)
	})
}

// supersedes reports whether e takes the place of an earlier action: it has the same fire time, or it is a replace that
// was issued before that action was due.
func (e *entry) supersedes(earlier *entry) bool {
	if e.isStepWith(earlier) {
		return false
	}
	if e.compare(earlier) <= 0 || e.SeriesID != "" || earlier.SeriesID != "" || OtherTenants(e.Tenant, earlier.Tenant) {
		return false
	}
	return e.askedAt().Equal(earlier.askedAt()) || e.replaces() && e.IssuedAt.Before(earlier.DueAt)
}
