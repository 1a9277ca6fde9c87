package rules

import "github.com/unless/unless/action"

// willRun reports whether anything that a cancel was about has run, is running or may yet run.
// It is asked once the cancel has its outcome.
//
// A cancel is about the id or the item that it names, and otherwise about the whole key. Its stamp does not narrow
// that: whoever cancels a key and is told "no" must not see that key's action run. Work that was over before the
// cancel counts only if the cancel answers for it, so a key can be used again.
func (d *decider) willRun(c *RememberedCancel, item string) bool {
	if d.Outcome != action.Cancelled && d.Outcome != action.Registered {
		return true
	}
	for e := range d.entries {
		neverRuns := e.State == action.StateCancelled || e.State == action.StateMissed
		if !neverRuns && escapesByStamp(c, item, e) {
			return true
		}
	}
	s := d.Timeline.Series
	if s == nil || !s.open() || d.SeriesEnded || OtherTenants(c.Tenant, s.Tenant) {
		return false
	}
	return item == "" && (c.ID == "" || c.ID == s.ID)
}

// escapesByStamp reports whether a cancel is about an action or its item, but was issued too early to cover it.
func escapesByStamp(c *RememberedCancel, item string, e *entry) bool {
	switch {
	case c.ID != "", OtherTenants(c.Tenant, e.Tenant):
		return false
	case item != "":
		it, ok := e.findItem(item)
		return ok && !coversAsItem(*c, e.withOnly(it))
	default:
		return !covers(c, e)
	}
}
