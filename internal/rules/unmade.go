package rules

import "time"

// FirstUnmade returns the first occurrence from a time on that will run and is not yet an action, or zero.
func (t Timeline) FirstUnmade(from, now time.Time) (time.Time, error) {
	if !t.Series.open() || t.Series.Paused {
		return time.Time{}, nil
	}
	times, err := t.Series.times()
	if err != nil {
		return time.Time{}, err
	}
	due := t.Series.nextTime(times)
	if !due.IsZero() && due.Before(from) {
		due = times.after(from.Add(-1))
	}
	if due.IsZero() {
		return time.Time{}, nil
	}
	coming := t.notYetMade(times, due, now, 1)
	if len(coming) == 0 {
		return time.Time{}, nil
	}
	return coming[0].DueAt, nil
}
