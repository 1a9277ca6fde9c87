package rules

import (
	"cmp"
	"slices"
	"time"

	"github.com/unless/unless/action"
)

// digestChange is what an event does to the items of a digest.
type digestChange struct {
	// Added takes the place of the items with the same ids.
	Added []item `json:"added,omitempty" cbor:"1,keyasint,omitempty"`
	// Removed has arrival numbers, since an erase must not write down the ids of what it removes.
	Removed []int `json:"removed,omitempty" cbor:"2,keyasint,omitempty"`
	Full    bool  `json:"full,omitempty" cbor:"3,keyasint,omitempty"`
}

// changesDigest reports whether [Timeline.applyToDigest] alone says what the event does to its action.
func (e *Event) changesDigest() bool { return e.Digest != nil && e.Type != action.TaskScheduled }

// applyToDigest gives a waiting digest the items and the fire time of an event. It leaves other actions alone.
func (t *Timeline) applyToDigest(e *entry, event *Event) {
	change := event.Digest
	if change == nil {
		if e.Digest != nil && event.Type == action.TaskRescheduled && event.Reason == "" {
			e.Digest = new(*e.Digest)
			e.Digest.Moved = true
		}
		return
	}
	items := without(e.items(), change.Removed)
	for _, added := range change.Added {
		items = withItem(items, added)
		t.Arrivals = max(t.Arrivals, added.Arrival)
	}
	e.Digest = cmp.Or(e.Digest, &digest{}).with(items)
	e.Digest.Full = e.Digest.Full || change.Full
	if event.Type == action.TaskDebounced {
		e.StampSeq, e.Digest.Moved = 0, false
		if e.takesTermsOf(event) {
			e.Terms = event.Terms
		}
	}
	t.followItems(e)
	e.PausedUntil = time.Time{} // If a pause covers the items that it has now, an event follows that says so.
	// As with a debounce, steady items must not begin the grace anew for ever.
	if !e.DueAt.Equal(event.DueAt) {
		e.DueAt, e.NextAt = event.DueAt, time.Time{}
		e.startGrace(event.At)
	}
}

// followItems gives a digest the stamps of its first item and its latest.
func (t *Timeline) followItems(e *entry) {
	items := e.items()
	if len(items) == 0 {
		return
	}
	latest := items[len(items)-1]
	e.takeStampOf(latest)
	e.MaxWait, e.FirstIssuedAt = latest.MaxWait, time.Time{}
	if first := t.firstStampOf(items); first.Before(e.IssuedAt) {
		e.FirstIssuedAt = first
	}
}

// eraseItems takes what an erase lists out of the digests that it keeps.
func (t *Timeline) eraseItems(erased *Event) {
	if erased.Digest == nil {
		return
	}
	for i := range t.Entries {
		if e := &t.Entries[i]; e.Digest != nil {
			e.Digest = e.Digest.with(without(e.items(), erased.Digest.Removed))
		}
	}
}

// erasedItems returns the items that an erase is about in the digests that it keeps for their later ones, or nil.
func (s eraseScope) erasedItems(t *Timeline, kept []string) *digestChange {
	var removed []int
	for i := range t.Entries {
		if e := &t.Entries[i]; slices.Contains(kept, e.ID) {
			goes := func(alone *entry) bool { return !s.keeps(alone, !e.State.Settled()) }
			removed = append(removed, e.itemsWhere(goes)...)
		}
	}
	if removed == nil {
		return nil
	}
	return &digestChange{Removed: removed}
}

// forgetSurplusItems forgets the oldest settled digests while their items take too much room.
func (t *Timeline) forgetSurplusItems() {
	isSettled := func(e *entry) bool { return e.Digest != nil && e.State.Settled() }
	for t.itemBytes(isSettled) > maxSettledItemBytes {
		t.forgetEntry(t.oldestSettled(isSettled))
	}
}

// noteDigested is for an action that is being forgotten. No later digest may have its business key.
func (t *Timeline) noteDigested(e *entry) {
	if e.Digest != nil && e.hasStarted() {
		t.DigestedThrough = later(t.DigestedThrough, e.askedAt())
	}
}

// WithoutErasedItems returns an event from before an erase, without the ids of the items that its digest no longer has.
func (t Timeline) WithoutErasedItems(event *Event) *Event {
	if event.Item == "" && event.Digest == nil {
		return event
	}
	event = new(*event)
	event.Digest = nil
	if !slices.Contains(t.ItemIDs(event.ActionID), event.Item) {
		event.Item = ""
	}
	return event
}
