package rules

import (
	"cmp"
	"slices"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/input"
)

// reasonNoOccurrence is the reason of a skip that named no occurrence when it was recorded.
const reasonNoOccurrence = "no_occurrence"

// Skip is the command that leaves out one occurrence of the key's series.
type Skip struct {
	IssuedAt time.Time
	Tenant   string
	// At is zero for the first occurrence after the stamp. A whole second names whatever is due within it.
	At time.Time
	// LeftOut says that the history has the occurrence as left out: see [Decision.IsLeftOutBy].
	LeftOut bool
}

func (s Skip) validate(now time.Time) error {
	if s.At.IsZero() {
		return input.ValidateStamp(s.IssuedAt, now)
	}
	return cmp.Or(input.ValidateStamp(s.IssuedAt, now), At(s.At).validate(s.IssuedAt, now))
}

func (s Skip) decide(d *decider) error {
	t := &d.Timeline
	at, toCome, err := s.instant(t)
	d.SkippedAt = at
	if err != nil || at.IsZero() {
		d.answer(action.NotFound, nil)
		return err
	}
	isMovedHere := func(e *entry) bool {
		return isMovedOccurrence(e) && (e.DueAt.Equal(at) || namesTime(s.At, e.DueAt))
	}
	if t.first(isMovedHere) == nil {
		return s.skipByRule(d, at, toCome)
	}
	// Nothing is to run at that time, so the rule's own occurrence goes too, unless it has been moved away.
	if toCome && !t.wasMoved(at) {
		if err := s.skipByRule(d, at, toCome); err != nil {
			return err
		}
	}
	for e := range d.entries {
		if isMovedHere(e) {
			s.skipMoved(d, e)
		}
	}
	// A skip has one answer: the last, unless it came too late for another.
	told := slices.IndexFunc(d.Answers, func(a Answer) bool { return a.Outcome == action.TooLate })
	if told < 0 {
		told = len(d.Answers) - 1
	}
	d.Answers = d.Answers[told : told+1]
	d.Outcome, d.SkippedAt = d.Answers[0].Outcome, d.Answers[0].Action.DueAt
	return nil
}

// skipByRule skips the occurrence that the rule gives for an instant, wherever it has been moved to.
func (s Skip) skipByRule(d *decider, at time.Time, toCome bool) error {
	t := &d.Timeline
	made := t.occurrenceAt(at)
	inTime := s.IssuedAt.Before(at) || made != nil && isWaiting(made) && s.IssuedAt.Before(made.DueAt)
	outcome := action.Cancelled
	switch {
	case made != nil && (made.hasStarted() || made.State == action.StateWaiting && !inTime):
		d.answer(action.TooLate, made)
		return nil
	case made != nil, toCome && t.skips(at):
	case !toCome:
		outcome = action.NotFound
	case s.LeftOut, t.Series.Paused && at.After(t.Series.Through): // The resume leaves out what has passed.
	case !inTime || !at.After(t.Series.Fired):
		d.answer(action.TooLate, nil)
		return nil
	}
	// A late declaration could bring the instant back, so every answer of cancelled needs the skip.
	if (inTime || outcome == action.Cancelled) && !t.skips(at) {
		if t.comingSkips(d.now) >= maxSkips {
			return input.Refuse("key",
				"already has %d coming skips, which is the limit; to leave out more, pause the series", maxSkips)
		}
		recorded := Event{Type: action.SkipRecorded, Stamp: Stamp{IssuedAt: s.IssuedAt.UTC()}, DueAt: at}
		if outcome == action.NotFound {
			recorded.Reason = reasonNoOccurrence
		}
		d.emit(recorded)
	}
	if made != nil && made.State == action.StateWaiting {
		d.emitCancelled(made, s.IssuedAt.UTC(), reasonSkipped)
	}
	d.answer(outcome, made)
	return nil
}

// MayBeLeftOut reports whether a skip came too late for an occurrence of which the key has no action.
func (d Decision) MayBeLeftOut() bool {
	return d.Outcome == action.TooLate && len(d.Answers) == 0 && !d.SkippedAt.After(d.Timeline.Series.Through)
}

// IsLeftOutBy reports whether the events show that the occurrence which a skip names has never run.
// One that was displaced or replaced does not count, since another action did its work.
func (d Decision) IsLeftOutBy(events []Event) bool {
	return slices.ContainsFunc(events, func(e Event) bool {
		return e.Type == action.OccurrencesLeftOut && e.SeriesID == d.Timeline.Series.ID &&
			e.Reason != reasonDisplaced && e.Reason != reasonReplaced &&
			!d.SkippedAt.Before(e.DueAt) && !d.SkippedAt.After(e.Through)
	})
}

// namesTime reports whether a skip's time stands for a fire time. Times are shown and typed in whole seconds,
// while an interval counts from its stamp, which falls between two.
func namesTime(skip, due time.Time) bool {
	return skip.Equal(due) || skip.Equal(due.Truncate(time.Second))
}

// named returns the fire time that a skip's time stands for, or else that time itself.
func (ts times) named(skip time.Time) time.Time {
	if due := ts.after(skip.Add(-1)); namesTime(skip, due) {
		return due
	}
	return skip
}

// instant returns the time that the skip names, and whether the series has an occurrence then.
func (s Skip) instant(t *Timeline) (at time.Time, found bool, err error) {
	at = s.At.UTC()
	if t.Series == nil {
		return at, false, nil
	}
	times, err := t.Series.times()
	if err != nil {
		return at, false, err
	}
	if at.IsZero() {
		at = t.firstAfter(times, s.IssuedAt)
	} else {
		at = times.named(at)
	}
	// An occurrence keeps the fire time that it was made with, even if the rules of its zone have changed since.
	made := t.first(func(e *entry) bool {
		return t.Series.owns(e) && times.calendar.Match(e.firstDueAt()).Equal(at)
	})
	if made == nil && !times.has(at) {
		made = t.first(func(e *entry) bool { return e.SeriesID != "" && namesTime(s.At, e.firstDueAt()) })
	}
	if made != nil {
		return made.firstDueAt(), times.has(at), nil
	}
	return at, times.has(at), nil
}

// firstAfter returns the series' first fire time after a stamp, by the present rules of its zone.
// An occurrence that has been moved counts where it is now.
func (t *Timeline) firstAfter(times times, stamp time.Time) time.Time {
	first := times.after(stamp)
	for !first.IsZero() && t.wasMoved(first) {
		first = times.after(first)
	}
	for i := range t.Entries {
		e := &t.Entries[i]
		if !t.Series.owns(e) || !e.FirstDueAt.IsZero() {
			continue
		}
		switch match := times.calendar.Match(e.DueAt); {
		case match.Equal(e.DueAt):
		case e.DueAt.After(stamp):
			first = sooner(first, match)
		case match.Equal(first):
			first = times.after(match)
		}
	}
	return sooner(first, t.firstMovedAfter(stamp, func(e *entry) bool { return t.Series.owns(e) || isWaiting(e) }))
}

// occurrenceAt returns the occurrence that was made for an instant, even if it has been moved.
// It prefers one that is not cancelled.
func (t *Timeline) occurrenceAt(at time.Time) *entry {
	madeFor := func(e *entry) bool { return e.SeriesID != "" && e.firstDueAt().Equal(at) }
	notCancelled := t.first(func(e *entry) bool { return madeFor(e) && e.State != action.StateCancelled })
	return cmp.Or(notCancelled, t.first(madeFor))
}

// rememberSkipOf makes the cancel of one occurrence outlast its series, as a skip does. A cancel is never
// refused, so on a key that holds all the skips that it can, only the present series leaves the instant out.
func (d *decider) rememberSkipOf(e *entry, stamp time.Time) {
	t := &d.Timeline
	if at := e.firstDueAt(); !t.skips(at) && t.comingSkips(d.now) < maxSkips {
		d.emit(Event{Type: action.SkipRecorded, Stamp: Stamp{IssuedAt: stamp}, DueAt: at})
	}
}

func (t *Timeline) rememberSkip(recorded *Event) {
	i, _ := slices.BinarySearchFunc(t.Skips, recorded.DueAt, time.Time.Compare)
	t.Skips = slices.Insert(t.Skips, i, recorded.DueAt)
	if s := t.Series; s != nil && s.TimeZone != "" && recorded.Reason == reasonNoOccurrence {
		strays := append(slices.Clone(s.Strays), recorded.DueAt)
		s.Strays = slices.DeleteFunc(strays, func(at time.Time) bool { return !t.skips(at) })
	}
}

func (t *Timeline) skips(at time.Time) bool {
	return slices.ContainsFunc(t.Skips, func(skip time.Time) bool { return namesTime(skip, at) })
}

// skipsOccurrence reports whether the series' occurrence is skipped, also if the rules of its zone have moved it since.
func (t *Timeline) skipsOccurrence(times times, due time.Time) bool {
	return slices.ContainsFunc(t.Skips, func(skip time.Time) bool {
		isNear := skip.Sub(due).Abs() < 12*time.Hour
		return namesTime(skip, due) || isNear && t.Series.skipped(times, skip).Equal(due)
	})
}

// skipped returns the instant for which a skip holds by the present rules of the zone.
func (s *series) skipped(times times, skip time.Time) time.Time {
	if slices.ContainsFunc(s.Strays, skip.Equal) {
		return skip
	}
	return times.calendar.Match(skip)
}

// passedSkips counts the skips that both the clock and the series have passed. They are the first of Skips.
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
