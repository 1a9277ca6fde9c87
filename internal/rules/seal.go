package rules

import (
	"slices"
)

// Programs declare their series at every start. So a sealed series outlasts its seal's retention, until the key is erased.

// seriesIsSealed reports whether the key has a series that no declaration can start again.
func (t *Timeline) seriesIsSealed() bool {
	return t.SeriesSealed || slices.ContainsFunc(t.Cancels, t.sealsSeries)
}

func (t *Timeline) sealsSeries(c RememberedCancel) bool {
	return c.Seal && t.Series != nil && endsSeries(&c, t.Series.asEntry())
}

// endsSeries reports whether a cancel covers a series, or a declaration of one.
func endsSeries(c *RememberedCancel, series *entry) bool {
	return c.ID == "" && !c.Erased && covers(c, series)
}
