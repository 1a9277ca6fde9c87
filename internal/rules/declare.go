package rules

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/input"
)

// ErrComparePayloads refuses a declaration that differs from the key's series at most in the bytes of its payload.
// The caller is to read and decode both payloads, and give the declaration again with a [Comparison].
var ErrComparePayloads = errors.New("unless: the series' payload must be read to be compared")

// Comparison says whether a declaration has the same JSON as the series with this id.
type Comparison struct {
	SeriesID string
	Same     bool
}

func (s Schedule) validateSeries() error {
	switch {
	case !s.GeneratedID && s.Import == nil:
		return input.Refuse("id", "cannot go with a series: each occurrence gets an id of its own, "+
			"and declaring a series again is already safe")
	case s.Mode != "":
		return input.Refuse("mode",
			"cannot go with a series: a key has one series, and a different declaration replaces it")
	}
	limit := shorter(s.StartWithin, s.GiveUpAfter)
	if limit > 0 && s.Grace+s.When.recurrence.Jitter > limit {
		return input.Refuse("jitter",
			"and grace together must not be longer than start_within or give_up_after (%s)", limit)
	}
	return nil
}

func (s Schedule) declaration() Event {
	declared := s.event()
	declared.Type = action.SeriesDeclared
	declared.ActionID = ""
	declared.SeriesID = s.ID
	declared.DueAt = time.Time{}
	declared.Recurrence = new(s.When.alone())
	declared.PayloadHash = hashPayload(s.Payload)
	return declared
}

// declare decides a schedule that repeats.
func (s Schedule) declare(d *decider) error {
	t := &d.Timeline
	before := t.unsettled()
	outcome, err := s.changeSeries(d, s.declaration())
	if err == nil {
		err = d.moveOn()
	}
	if outcome == action.Scheduled {
		d.shortenBackoffs()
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

// changeSeries repeats, replaces or keeps the key's series, by the stamps of the declaration, the series and the
// cancels.
func (s Schedule) changeSeries(d *decider, declared Event) (action.Outcome, error) {
	t := &d.Timeline
	old := t.Series
	cancel := t.cancelOfSeries(&entry{Stamp: s.Stamp, Terms: s.Terms, Arrival: t.Arrivals + 1})
	isLater := old == nil || s.Unstamped || s.IssuedAt.After(old.rank())
	// A series that starts again after its cancel is a new one, with times of its own.
	var followed *series
	keepsTimes := false
	if old != nil && (old.CancelledAt.IsZero() || cancel != nil || !isLater) {
		followed = old
		*declared.Recurrence, keepsTimes = s.When.following(old.Recurrence, declared.IssuedAt)
	}
	same, err := s.repeatsSeries(old, &declared)
	if err != nil {
		return "", err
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
	if keepsTimes && old.From.IsZero() && old.FirstIssuedAt.Before(declared.IssuedAt) {
		declared.Recurrence.From = old.FirstIssuedAt
	}
	countFrom, err := s.When.countFrom(followed, &declared)
	if err != nil {
		return "", err
	}
	if err := declared.startCount(countFrom, declared.IssuedAt); err != nil {
		return "", err
	}
	proposed := series{
		Recurrence:    *declared.Recurrence,
		FirstIssuedAt: declared.IssuedAt,
		CountThrough:  declared.CountThrough,
	}
	times, err := proposed.times()
	if err != nil {
		return "", err
	}
	// One with no occurrence left is recorded too, since it must win over an earlier declaration that is still on its
	// way.
	outcome := action.Scheduled
	if times.after(time.Time{}).IsZero() && !old.open() {
		outcome = action.Stale
	}
	d.Data = s.Payload
	if err := d.replaceSeries(declared, times); err != nil {
		return "", err
	}
	if cancel == nil {
		return outcome, nil
	}
	return d.cancelDeclared()
}

// repeatsSeries reports whether the declaration is the same as the series old, which may be nil.
// It returns [ErrComparePayloads] if only the payloads themselves can tell.
func (s Schedule) repeatsSeries(old *series, declared *Event) (bool, error) {
	if old == nil || !old.hasTermsOf(declared) {
		return false, nil
	}
	if old.PayloadHash == declared.PayloadHash {
		return true, nil
	}
	if s.Compared.SeriesID == old.ID {
		return s.Compared.Same, nil
	}
	if old.Encoded || s.Encoded || json.Valid(s.Payload) {
		return false, ErrComparePayloads
	}
	return false, nil
}

// cancelDeclared applies the remembered cancels to the series that has just been declared, and returns its outcome.
func (d *decider) cancelDeclared() (action.Outcome, error) {
	t := &d.Timeline
	for i := range t.Cancels {
		if c := &t.Cancels[i]; endsSeries(c, t.Series.asEntry()) {
			if err := d.cancelSeries(c); err != nil {
				return "", err
			}
		}
	}
	// The cancel spares the occurrences that were due by its stamp, as it would have if it had arrived second.
	if err := d.moveOn(); err != nil {
		return action.Scheduled, err
	}
	if t.nextOccurrence() != nil {
		return action.Scheduled, nil
	}
	return action.Cancelled, nil
}

// redeclare gives the series a later stamp. It also stores a payload that is newly encoded, so that the old key can be
// retired. A series of format 2 with no policy gets that of the declaration, and keeps its waiting occurrence with any
// change made to it.
func (s Schedule) redeclare(d *decider, declared Event) {
	old := d.Timeline.Series
	event := Event{Type: action.SeriesRedeclared, SeriesID: old.ID, Stamp: declared.Stamp}
	if old.CatchUp == "" {
		event.Recurrence = declared.Recurrence
	}
	if s.Encoded && old.PayloadHash != declared.PayloadHash {
		d.Data = s.Payload
		event.Encoded = true
		event.PayloadHash = declared.PayloadHash
		event.TraceParent = declared.TraceParent
		event.TraceState = declared.TraceState
		event.Baggage = declared.Baggage
	}
	d.emit(event)
}

// hashPayload ignores the white space between JSON's tokens. Payloads with the same hash are the same, and others may be.
func hashPayload(payload []byte) string {
	var compact bytes.Buffer
	if json.Compact(&compact, payload) == nil {
		payload = compact.Bytes()
	}
	hash := sha256.Sum256(payload)
	return base64.RawURLEncoding.EncodeToString(hash[:16])
}

// hasTermsOf reports whether a declaration is the series' own in all but the payload.
func (s *series) hasTermsOf(declared *Event) bool {
	a, b := s.Recurrence, *declared.Recurrence
	sameTimes := a.From.Equal(b.From) && a.Until.Equal(b.Until) && sameZone(a, b)
	// Equal times may differ under ==, so they are taken out of the comparison of the rest.
	a.From, a.Until, a.TimeZone = b.From, b.Until, b.TimeZone
	a.CatchUp = cmp.Or(a.CatchUp, b.CatchUp) // A series of format 2 may have no policy.
	return sameTimes && a == b && s.Terms == declared.Terms
}

// cancelOfSeries returns a remembered cancel that covers a declaration, or nil.
func (t *Timeline) cancelOfSeries(declared *entry) *RememberedCancel {
	for i := range t.Cancels {
		if c := &t.Cancels[i]; endsSeries(c, declared) {
			return c
		}
	}
	return nil
}

// cancelSeries ends the series at the stamp of a cancel that covers it.
// The caller deals with the occurrences that are made.
func (d *decider) cancelSeries(c *RememberedCancel) error {
	s := d.Timeline.Series
	if !s.open() {
		return nil
	}
	if s.CancelledAt.IsZero() || c.IssuedAt.Before(s.CancelledAt) {
		d.emit(Event{Type: action.SeriesCancelled, SeriesID: s.ID, Stamp: Stamp{IssuedAt: c.IssuedAt}, Reason: c.Reason})
	}
	if err := d.catchUp(sooner(c.IssuedAt, d.now)); err != nil {
		return err
	}
	if !c.Force {
		return nil
	}
	return d.leaveOutThrough(s.CancelledAt, reasonCancelled)
}
