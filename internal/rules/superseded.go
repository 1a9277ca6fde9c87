package rules

import "github.com/unless/unless/action"

// CanBeSuperseded reports whether an action in this state has run, and may run again after a later one.
func CanBeSuperseded(state action.State) bool { return state.Parked() || state == action.StateRetrying }

// Superseded reports whether an action is parked or retrying, and the timeline
// remembers a later one that has started. The occurrences of one series do not count against each other.
func (t Timeline) Superseded(id string) bool {
	e := t.find(id)
	return e != nil && CanBeSuperseded(e.State) && t.first(func(other *entry) bool {
		return other != e && other.hasStarted() && (e.SeriesID == "" || e.SeriesID != other.SeriesID) && other.follows(e)
	}) != nil
}

// MayBeSuperseded also counts a later command that the timeline has forgotten. A gap in the
// numbers of arrival shows that there was one, but not whether it made an action that ran.
func (t Timeline) MayBeSuperseded(id string) bool {
	e := t.find(id)
	if e == nil || !CanBeSuperseded(e.State) {
		return false
	}
	remembered := map[int]bool{}
	for i := range t.Entries {
		if arrival := t.Entries[i].Arrival; arrival > e.Arrival {
			remembered[arrival] = true
		}
	}
	for _, cancel := range t.Cancels {
		if cancel.Arrival > e.Arrival {
			remembered[cancel.Arrival] = true
		}
	}
	// A series outlives its occurrences, so only one that has not fired, or is the action's own, is known to be harmless.
	if s := t.Series; s != nil && s.Arrival > e.Arrival && (s.ID == e.SeriesID || s.Fired.IsZero()) {
		remembered[s.Arrival] = true
	}
	return len(remembered) < t.Arrivals-e.Arrival || t.Superseded(id)
}

// follows reports whether e has its turn after the other. A schedule that replaces comes after all
// older ones, whatever its fire time. Actions that were added side by side go by when they could first run.
func (e *entry) follows(other *entry) bool {
	newer, isNewer := other, e.compare(other) > 0
	if isNewer {
		newer = e
	}
	order := later(e.DueAt, e.IssuedAt).Compare(later(other.DueAt, other.IssuedAt))
	if order == 0 || newer.replaces() && e.SeriesID == "" && other.SeriesID == "" {
		return isNewer
	}
	return order > 0
}
