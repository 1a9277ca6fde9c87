package rules

import (
	"cmp"
	"slices"
	"time"

	"github.com/unless/unless/action"
)

// Skip is the command that leaves out one occurrence of the key's series.
type Skip struct {
	IssuedAt time.Time
	// At is zero for the first occurrence after the stamp.
	At time.Time
}

func (s Skip) validate(now time.Time) error {
	if s.At.IsZero() {
		return validateStamp(s.IssuedAt, now)
	}
	return cmp.Or(validateStamp(s.IssuedAt, now), At(s.At).validate(s.IssuedAt, now))
}

func (s Skip) decide(d *decider) error {
	t := &d.Timeline
	at, toCome, err := s.instant(t.Series)
	if d.SkippedAt = at; err != nil || at.IsZero() {
		d.answer(action.NotFound, nil)
		return err
	}
	made := t.occurrenceAt(at)
	inTime := s.IssuedAt.Before(at)
	outcome := action.Cancelled
	switch {
	case made != nil && (made.hasStarted() || made.State == action.StateWaiting && !inTime):
		d.answer(action.TooLate, made)
		return nil
	case made != nil, toCome && t.skips(at):
	case !toCome:
		outcome = action.NotFound
	case !inTime || !at.After(t.Series.Fired):
		d.answer(action.TooLate, nil)
		return nil
	}
	// A late declaration could bring the instant back, so every answer of cancelled needs the skip.
	if (inTime || outcome == action.Cancelled) && !t.skips(at) {
		if t.comingSkips(d.now) >= maxSkips {
			return Refuse("key", "already has %d coming skips, which is the limit; to leave out more, pause the series", maxSkips)
		}
		d.emit(action.Event{Type: action.SkipRecorded, IssuedAt: s.IssuedAt.UTC(), DueAt: at})
	}
	if made != nil && made.State == action.StateWaiting {
		d.emit(action.Event{Type: action.TaskCancelled, ActionID: made.ID, IssuedAt: s.IssuedAt.UTC(), Reason: reasonSkipped})
	}
	d.answer(outcome, made)
	return nil
}

// instant returns the time that the skip names, and whether the series has an occurrence then.
func (s Skip) instant(of *series) (at time.Time, found bool, err error) {
	if at = s.At.UTC(); of == nil {
		return at, false, nil
	}
	times, err := of.times()
	if err != nil {
		return at, false, err
	}
	if at.IsZero() {
		at = times.after(s.IssuedAt)
	}
	return at, times.has(at), nil
}

// occurrenceAt returns the occurrence that was made for an instant, even if it has been moved. It prefers one that is not cancelled.
func (t *Timeline) occurrenceAt(at time.Time) *entry {
	madeFor := func(e *entry) bool { return e.SeriesID != "" && orElse(e.FirstDueAt, e.DueAt).Equal(at) }
	return cmp.Or(t.first(func(e *entry) bool { return madeFor(e) && e.State != action.StateCancelled }), t.first(madeFor))
}

// rememberSkipOf makes the cancel of one occurrence outlast its series, as a skip does. A cancel is never
// refused, so on a key that holds all the skips that it can, only the present series leaves the instant out.
func (d *decider) rememberSkipOf(e *entry, stamp time.Time) {
	t := &d.Timeline
	if at := orElse(e.FirstDueAt, e.DueAt); !t.skips(at) && t.comingSkips(d.now) < maxSkips {
		d.emit(action.Event{Type: action.SkipRecorded, IssuedAt: stamp, DueAt: at})
	}
}

func (t *Timeline) rememberSkip(at time.Time) {
	i, _ := slices.BinarySearchFunc(t.Skips, at, time.Time.Compare)
	t.Skips = slices.Insert(t.Skips, i, at)
}

// passedSkips counts the skips that neither the clock nor the series has yet to reach. They are the first of Skips.
func (t *Timeline) passedSkips(now time.Time) (n int) {
	if t.Series.open() {
		now = sooner(now, t.Series.Through)
	}
	for n < len(t.Skips) && !t.Skips[n].After(now) {
		n++
	}
	return n
}

func (t *Timeline) comingSkips(now time.Time) int { return len(t.Skips) - t.passedSkips(now) }

// forgetSkips drops the oldest n, and sees to it that no late declaration brings their occurrences.
func (t *Timeline) forgetSkips(n int) {
	if n <= 0 {
		return
	}
	if newest := t.Skips[n-1]; t.Series != nil {
		t.Series.Fired = later(t.Series.Fired, newest)
	} else {
		t.Forgotten = later(t.Forgotten, newest)
	}
	t.Skips = append([]time.Time(nil), t.Skips[n:]...)
}
