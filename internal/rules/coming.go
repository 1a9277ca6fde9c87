package rules

import "time"

// ComingTimes returns the next fire times of an active series, up to n of them. Skipped ones may be among them.
func (t Timeline) ComingTimes(n int) ([]time.Time, error) {
	s := t.Series
	if s == nil || s.ended() || s.Paused {
		return nil, nil
	}
	times, err := s.times()
	if err != nil {
		return nil, err
	}
	var coming []time.Time
	if next := t.nextOccurrence(); next != nil {
		coming = append(coming, next.DueAt)
	}
	for due := s.nextTime(times); !due.IsZero() && len(coming) < n; due = times.after(due) {
		coming = append(coming, due)
	}
	return coming, nil
}
