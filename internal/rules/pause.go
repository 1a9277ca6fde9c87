package rules

import (
	"time"

	"github.com/unless/unless/action"
)

// Pause is the command that pauses or resumes a key's series.
type Pause struct {
	Resume bool
	Tenant string
}

func (Pause) validate(time.Time) error { return nil }

func (p Pause) decide(d *decider) error {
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
