package rules

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"time"

	"github.com/unless/unless/action"
)

// ErrComparePayloads refuses a declaration that differs from the key's series only in a payload that a codec has made.
// The caller is to decode both payloads, and give the declaration again with a [Comparison].
var ErrComparePayloads = errors.New("unless: the series' payload must be decoded to be compared")

// Comparison says whether a declaration has the same JSON as the series with this id.
type Comparison struct {
	SeriesID string
	Same     bool
}

// SamePayload reports whether two plain payloads count as the same in a declaration.
func SamePayload(a, b []byte) bool { return hashPayload(a) == hashPayload(b) }

func (s Schedule) validateSeries() error {
	switch {
	case !s.GeneratedID:
		return Refuse("id", "cannot go with a series: each occurrence gets an id of its own, and declaring a series again is already safe")
	case s.Mode != "":
		return Refuse("mode", "cannot go with a series: a key has one series, and a different declaration replaces it")
	}
	if limit := shorter(s.StartWithin, s.GiveUpAfter); limit > 0 && s.Grace+s.When.recurrence.Jitter > limit {
		return Refuse("jitter", "and grace together must not be longer than start_within or give_up_after (%s)", limit)
	}
	return nil
}

// declare decides a schedule that repeats.
func (s Schedule) declare(d *decider) error {
	t := &d.Timeline
	declared := s.event()
	declared.Type, declared.ActionID, declared.SeriesID, declared.DueAt = action.SeriesDeclared, "", s.ID, time.Time{}
	declared.Recurrence, declared.PayloadHash = new(s.When.recurrence), hashPayload(s.Payload)
	before := t.unsettled()
	outcome, err := s.changeSeries(d, declared)
	if err == nil {
		err = d.moveOn()
	}
	// Each series that is replaced may leave an overdue occurrence behind.
	if err == nil && t.unsettled() > before {
		err = t.checkRoom(0)
	}
	if outcome == action.Scheduled || outcome == action.Duplicate {
		d.answer(outcome, t.nextOccurrence())
	}
	d.Outcome, d.Series = outcome, t.SeriesView()
	return err
}

func (s Schedule) changeSeries(d *decider, declared action.Event) (action.Outcome, error) {
	t := &d.Timeline
	old := t.Series
	cancel := t.cancelOfSeries(&entry{Action: action.Action{IssuedAt: s.IssuedAt}, Arrival: t.Arrivals + 1, Unstamped: s.Unstamped})
	isLater := old == nil || s.Unstamped || s.IssuedAt.After(old.rank())
	same := old != nil && old.hasTermsOf(&declared)
	if same && old.PayloadHash != declared.PayloadHash {
		if (old.Encoded || s.Encoded) && s.Compared.SeriesID != old.ID {
			return "", ErrComparePayloads
		}
		same = s.Compared == Comparison{SeriesID: old.ID, Same: true}
	}
	switch {
	case same && old.CancelledAt.IsZero():
		if isLater {
			s.redeclare(d, declared)
		}
		return action.Duplicate, nil
	case same && (cancel != nil || !isLater):
		return action.Cancelled, nil
	case s.isStale(d):
		return action.Stale, nil
	case !isLater && (s.IssuedAt.Before(old.rank()) || old.Unstamped):
		return action.Cancelled, nil
	}
	times, err := (&series{Recurrence: *declared.Recurrence, FirstIssuedAt: declared.IssuedAt}).times()
	if err != nil {
		return "", err
	}
	// One with no occurrence left is recorded too, since it must win over an earlier declaration that is still on its way.
	outcome := action.Scheduled
	if times.after(time.Time{}).IsZero() && !old.open() {
		outcome = action.Stale
	}
	if err := d.replaceSeries(declared.IssuedAt); err != nil {
		return "", err
	}
	d.Data = s.Payload
	d.emit(declared)
	if cancel == nil {
		return outcome, nil
	}
	for i := range t.Cancels {
		if c := &t.Cancels[i]; c.ID == "" && covers(c, t.Series.asEntry()) {
			if err := d.cancelSeries(c); err != nil {
				return "", err
			}
		}
	}
	// The cancel spares the occurrences that were due by its stamp, as it would have if it had arrived second.
	if err := d.moveOn(); err != nil || t.nextOccurrence() != nil {
		return action.Scheduled, err
	}
	return action.Cancelled, nil
}

// redeclare gives the series a later stamp. It also stores a payload that is newly encoded, so that the old key can be retired.
func (s Schedule) redeclare(d *decider, declared action.Event) {
	old := d.Timeline.Series
	event := action.Event{Type: action.SeriesRedeclared, SeriesID: old.ID, IssuedAt: declared.IssuedAt, Unstamped: s.Unstamped}
	if s.Encoded && old.PayloadHash != declared.PayloadHash {
		d.Data, event.Encoded, event.PayloadHash = s.Payload, true, declared.PayloadHash
		event.TraceParent, event.TraceState, event.Baggage = declared.TraceParent, declared.TraceState, declared.Baggage
	}
	d.emit(event)
}

// hasTermsOf reports whether a declaration is the series' own in all but the payload.
func (s *series) hasTermsOf(declared *action.Event) bool {
	a, b := s.Recurrence, *declared.Recurrence
	sameTimes := a.From.Equal(b.From) && a.Until.Equal(b.Until)
	a.From, a.Until = b.From, b.Until
	return sameTimes && a == b && s.Tenant == declared.Tenant && s.Tags == declared.Tags &&
		s.Grace == declared.Grace && s.StartWithin == declared.StartWithin && s.GiveUpAfter == declared.GiveUpAfter
}

// cancelOfSeries returns a remembered cancel that covers a declaration, or nil.
func (t *Timeline) cancelOfSeries(declared *entry) *action.RememberedCancel {
	for i := range t.Cancels {
		if c := &t.Cancels[i]; c.ID == "" && covers(c, declared) {
			return c
		}
	}
	return nil
}

// replaceSeries winds up the key's series for a declaration with this stamp. As with a replaced action,
// an occurrence that had fired by then still runs. Others that are overdue behind it are left out.
func (d *decider) replaceSeries(stamp time.Time) error {
	if err := d.catchUp(sooner(stamp, d.now)); err != nil {
		return err
	}
	for e := range d.entries {
		if e.SeriesID != "" && e.State == action.StateWaiting && stamp.Before(e.DueAt) {
			d.emit(action.Event{Type: action.TaskCancelled, ActionID: e.ID, IssuedAt: stamp, Reason: reasonReplaced})
			d.Replaced = append(d.Replaced, d.Timeline.view(e))
		}
	}
	reason := reasonReplaced
	if s := d.Timeline.Series; s != nil && s.Paused {
		reason = reasonPaused
	}
	return d.leaveOutThrough(stamp.Add(-1), reason)
}

// cancelSeries ends the series at the stamp of a cancel that covers it. The caller deals with the occurrences that are made.
func (d *decider) cancelSeries(c *action.RememberedCancel) error {
	s := d.Timeline.Series
	if !s.open() {
		return nil
	}
	if s.CancelledAt.IsZero() || c.IssuedAt.Before(s.CancelledAt) {
		d.emit(action.Event{Type: action.SeriesCancelled, SeriesID: s.ID, IssuedAt: c.IssuedAt, Reason: c.Reason})
	}
	if err := d.catchUp(sooner(c.IssuedAt, d.now)); err != nil || !c.Force {
		return err
	}
	return d.leaveOutThrough(s.CancelledAt, reasonCancelled)
}

// hashPayload ignores the white space between JSON's tokens, which clients write differently.
func hashPayload(payload []byte) string {
	var compact bytes.Buffer
	if json.Compact(&compact, payload) == nil {
		payload = compact.Bytes()
	}
	hash := sha256.Sum256(payload)
	return base64.RawURLEncoding.EncodeToString(hash[:16])
}
