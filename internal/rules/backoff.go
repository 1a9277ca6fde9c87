package rules

import (
	"time"

	"github.com/unless/unless/action"
)

// backoffEnd returns when an action that has just failed is tried again.
func (d *decider) backoffEnd(e *entry) time.Time {
	return sooner(d.after(e.Lease.Backoff), d.backoffLimit(e))
}

// backoffLimit returns the time that an action's backoff must not pass, or zero. For an occurrence that is the series'
// next fire time, since all that follow wait behind it.
func (d *decider) backoffLimit(e *entry) time.Time {
	s := d.Timeline.Series
	if e.SeriesID == "" || !s.open() || s.Paused {
		return time.Time{}
	}
	times, err := s.times()
	if err != nil {
		return time.Time{} // The attempt's end must still be recorded. Making the next occurrence reports the error.
	}
	return roundUp(times.after(d.now))
}

// shortenBackoffs holds the backoffs that have begun to their limit, once the series has been replaced or resumed.
func (d *decider) shortenBackoffs() {
	for e := range d.entries {
		backsOff := e.State.Live() && e.hasStarted() && e.Lease == nil && e.SnoozedSince.IsZero()
		if !backsOff {
			continue
		}
		if limit := d.backoffLimit(e); !limit.IsZero() && limit.Before(e.NextAt) {
			d.emit(Event{Type: action.TaskExpedited, ActionID: e.ID, NextAt: limit})
		}
	}
}
