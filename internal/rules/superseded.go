package rules

import "github.com/unless/unless/action"

// Superseded reports whether an action is parked, and a later replace or debounce of its key has started.
// A retry would then undo what the later one did.
func (t Timeline) Superseded(id string) bool {
	e := t.find(id)
	if e == nil || !e.State.Parked() {
		return false
	}
	return e.Superseded || t.first(func(other *entry) bool { return other.hasOvertaken(e) }) != nil
}

// hasOvertaken reports whether e has started in place of an earlier action.
func (e *entry) hasOvertaken(earlier *entry) bool {
	replaces := e.SeriesID == "" && (e.replaces() || e.Mode == action.ModeDebounce)
	if !replaces || !e.hasStarted() || e.compare(earlier) <= 0 || OtherTenants(e.Tenant, earlier.Tenant) {
		return false
	}
	// An occurrence has the stamp of its series, which says nothing of when it ran.
	return earlier.SeriesID == "" || later(e.DueAt, e.IssuedAt).After(earlier.DueAt)
}

// noteSuperseded is for an action that is being forgotten. A parked action outlives the one that superseded it.
func (t *Timeline) noteSuperseded(forgotten *entry) {
	for i := range t.Entries {
		if e := &t.Entries[i]; !e.State.Settled() && e.hasStarted() && forgotten.hasOvertaken(e) {
			e.Superseded = true
		}
	}
}
