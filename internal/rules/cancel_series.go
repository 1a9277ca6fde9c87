package rules

import "github.com/unless/unless/action"

// decideSeries ends one series with its waiting occurrences.
// The key does not remember the cancel, as it would then cover other actions too.
func (c Cancel) decideSeries(d *decider) error {
	cancel := c.remembered(d)
	s := d.Timeline.Series
	if s == nil || s.ID != c.SeriesID || !endsSeries(&cancel, s.asEntry()) {
		d.Outcome = action.Registered
		return nil
	}
	_, err := d.cancelCovered(&cancel, true, func(e *entry) bool {
		return e.SeriesID == c.SeriesID && e.State == action.StateWaiting
	})
	return err
}
