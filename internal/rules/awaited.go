package rules

import "github.com/unless/unless/action"

// Awaited returns the action that is meant by one who waits for the key and names no id.
//
// For a series that is the occurrence which is under way, or else the next. Otherwise it is the latest schedule
// among the live actions, so that a wait outlasts a replacement and all that is still to run. With none live, it is the
// latest of all. It reports false if there is no action, or if a series has yet to make its next one.
func (t Timeline) Awaited() (action.Action, bool) {
	live := func(e *entry) bool { return e.State.Live() }
	found := t.first(func(e *entry) bool { return live(e) && e.SeriesID != "" })
	if found == nil {
		found = t.latest(live)
	}
	if found == nil && (t.Series == nil || t.SeriesView().State == action.SeriesStateEnded) {
		found = t.latest(func(*entry) bool { return true })
	}
	if found == nil {
		return action.Action{}, false
	}
	return t.view(found), true
}
