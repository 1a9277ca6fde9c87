package rules

import (
	"cmp"
	"slices"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/input"
)

// PauseOf narrows a pause or a resume. With the zero value, a pause is of the countdown if it has a For and
// otherwise of the series, and a resume is of the countdown if that is paused, and otherwise of the series.
type PauseOf uint8

// What a pause or a resume can be narrowed to.
const (
	OfSeries PauseOf = iota + 1
	OfCountdown
)

// Pause is the command that pauses or resumes a key's series, or the countdown of its single actions.
type Pause struct {
	Resume bool
	Of     PauseOf
	Tenant string
	// The stamp counts only for a countdown.
	Stamp
	// For is the longest that the countdown stops.
	For *time.Duration
}

func (p Pause) isOfSeries() bool { return p.Of != OfCountdown && p.For == nil }

func (p Pause) validate(now time.Time) error {
	switch {
	case p.Of == OfSeries:
		return nil
	case p.Resume && p.For != nil:
		return input.Refuse("for", "is only for a pause")
	case !p.Resume && p.For == nil && p.Of == OfCountdown:
		return refuseEndlessPause()
	case p.For != nil:
		if err := input.ValidatePause(*p.For); err != nil {
			return err
		}
	}
	return cmp.Or(input.ValidateStamp(p.IssuedAt, now), input.ValidateStampAge(p.IssuedAt, now))
}

func refuseEndlessPause() error {
	return input.Refuse("for",
		`is needed to stop a countdown, so that a crash cannot stop it for ever; give one such as "10m"`)
}

func (p Pause) decide(d *decider) error {
	t := &d.Timeline
	hasSeries := t.Series != nil && !t.Series.ended()
	hasCountdown := t.first(func(e *entry) bool { return isWaiting(e) && e.SeriesID == "" && d.sees(e) }) != nil
	switch {
	case p.Of == OfCountdown:
	case p.Of == OfSeries:
		return p.decideSeries(d)
	case p.For != nil && hasSeries && !hasCountdown:
		return input.Refuse("for", "is not for a series, which is paused until it is resumed; leave it out")
	case p.For != nil:
	case !p.Resume && !hasSeries && hasCountdown:
		return refuseEndlessPause()
	case !p.Resume:
		return p.decideSeries(d)
	case t.first(func(e *entry) bool { return !e.PausedUntil.IsZero() && d.sees(e) }) != nil:
		// The series may have been paused for a reason of its own.
	case hasSeries:
		if hasCountdown || len(t.Pauses) > 0 {
			p.decideCountdown(d)
		}
		return p.decideSeries(d)
	case p.Unstamped && !hasCountdown && len(t.Pauses) == 0:
		p.decideCountdown(d) // A stamped pause may be on its way.
		d.Answers = nil
		return p.decideSeries(d)
	}
	p.decideCountdown(d)
	return nil
}

func (p Pause) decideSeries(d *decider) error {
	s := d.Timeline.Series
	switch {
	case s == nil || s.ended():
		d.Outcome = action.NotFound
	case p.Resume:
		d.Outcome = action.Resumed
		if s.Paused {
			if err := d.leaveOutThrough(d.now, reasonPaused); err != nil {
				return err
			}
			d.emit(Event{Type: action.SeriesResumed, SeriesID: s.ID})
			d.shortenBackoffs()
		}
	default:
		d.Outcome = action.Paused
		if !s.Paused {
			d.emit(Event{Type: action.SeriesPaused, SeriesID: s.ID})
			d.expire()
		}
	}
	err := d.moveOn()
	d.Series = d.Timeline.SeriesView()
	return err
}

func (p Pause) decideCountdown(d *decider) {
	t := &d.Timeline
	pause := p.remembered(t)
	switch place, isRepeat := slices.BinarySearchFunc(t.Pauses, pause, RememberedPause.compare); {
	case isRepeat:
		pause = t.Pauses[place]
	case pause.isStale(d, place):
		d.Outcome = action.Stale
		return
	default:
		d.emit(Event{Type: action.PauseRecorded, Stamp: pause.Stamp, Terms: Terms{Tenant: p.Tenant}, For: pause.For})
		d.followPauses()
	}
	pause.answer(d)
}

// remembered returns the command as the timeline keeps it.
func (p Pause) remembered(t *Timeline) RememberedPause {
	pause := RememberedPause{Stamp: p.inUTC(), Arrival: t.Arrivals + 1, Tenant: p.Tenant}
	if p.For != nil {
		pause.For = *p.For
	}
	if newest := t.newestPause(); p.Unstamped && !pause.IssuedAt.After(newest) {
		pause.IssuedAt = newest.Add(time.Nanosecond)
	}
	return pause
}

// isStale reports whether the key may have forgotten a pause or a resume that comes after this one,
// or has been erased since. The place is the one that it would have among the key's.
func (p RememberedPause) isStale(d *decider, place int) bool {
	t := &d.Timeline
	isErased := !p.IssuedAt.After(t.ErasedAt) && t.first(p.covers) == nil
	isForgotten := p.IssuedAt.Before(d.now.Add(-d.retention)) || place == 0 && len(t.Pauses) >= maxPauses
	return !p.Unstamped && (isErased || isForgotten)
}

// answer tells of the same actions as a cancel with this stamp would, except those that are cancelled.
func (p RememberedPause) answer(d *decider) {
	inTime := action.Paused
	if p.isResume() {
		inTime = action.Resumed
	}
	for e := range d.entries {
		predates := p.IssuedAt.Before(e.DueAt)
		switch {
		case !p.covers(e) || e.State == action.StateCancelled:
		case isWaiting(e) && predates:
			d.answer(inTime, e)
		case e.State.Live() || predates:
			d.answer(action.TooLate, e)
		}
	}
	latest := d.Timeline.latest(p.covers)
	if len(d.Answers) == 0 && latest != nil && latest.State != action.StateCancelled {
		d.answer(action.TooLate, latest)
	}
	switch {
	case len(d.Answers) == 0:
		d.Outcome = action.Registered
	case overall(d.Answers) == action.TooLate:
		d.Outcome = action.TooLate
	}
}
