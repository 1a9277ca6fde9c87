package rules

import (
	"slices"
	"time"

	"github.com/unless/unless/action"
)

// Timeline is what one kind and key remembers: a fold of its events. It is a
// value; only Place changes it. With only Kind and Key set, it is a new timeline.
type Timeline struct {
	Kind string `json:"kind" cbor:"1,keyasint,omitempty"`
	Key  string `json:"key" cbor:"2,keyasint,omitempty"`
	// Hash stands in for the key in a record that does not store it: see [Timeline.Anonymous].
	Hash string `json:"hash,omitempty" cbor:"3,keyasint,omitempty"`

	Entries  []entry            `json:"actions,omitempty" cbor:"4,keyasint,omitempty"`
	Cancels  []RememberedCancel `json:"cancels,omitempty" cbor:"5,keyasint,omitempty"`
	Arrivals int                `json:"arrivals,omitempty" cbor:"6,keyasint,omitempty"`
	// Tombstones has the cancelled actions that are forgotten but for their ids.
	Tombstones []tombstone `json:"tombstones,omitempty" cbor:"7,keyasint,omitempty"`
	// Forgotten is the newest stamp that the timeline no longer remembers.
	Forgotten time.Time `json:"forgotten,omitzero" cbor:"8,keyasint,omitzero"`
	// ErasedAt is the stamp of the newest erase within the retention.
	ErasedAt time.Time `json:"erased_at,omitzero" cbor:"9,keyasint,omitzero"`

	Series *series `json:"series,omitempty" cbor:"10,keyasint,omitempty"`
	// SeriesSealed says that a seal has ended the series, and that the seal itself is forgotten.
	SeriesSealed bool `json:"series_sealed,omitempty" cbor:"11,keyasint,omitempty"`
	// Skips has the instants at which no occurrence is to run, in order. SkippedAt is the newest of their stamps.
	Skips     []time.Time `json:"skips,omitempty" cbor:"12,keyasint,omitempty"`
	SkippedAt time.Time   `json:"skipped_at,omitzero" cbor:"13,keyasint,omitzero"`

	// Operations is all that a timeline of [OperationsKind] has. Its records have no events.
	Operations []Operation `json:"operations,omitempty" cbor:"14,keyasint,omitempty"`

	// Imports has what was imported within the retention.
	Imports []importMark `json:"imports,omitempty" cbor:"15,keyasint,omitempty"`

	// Version is the newest that any action has had. An erase keeps it.
	Version int64 `json:"version,omitempty" cbor:"16,keyasint,omitempty"`

	// DigestedThrough is the latest fire time of a digest that has started and is forgotten.
	DigestedThrough time.Time `json:"digested_through,omitzero" cbor:"60,keyasint,omitzero"`

	// Pauses has the remembered pauses and resumes of the countdown, in the order of their stamps.
	Pauses []RememberedPause `json:"pauses,omitempty" cbor:"50,keyasint,omitempty"`
}

// Actions returns the remembered actions in the order of their arrival.
func (t Timeline) Actions() []action.Action {
	actions := make([]action.Action, len(t.Entries))
	for i := range t.Entries {
		actions[i] = t.view(&t.Entries[i])
	}
	return actions
}

// Action returns the remembered action with this id.
func (t Timeline) Action(id string) (action.Action, bool) {
	if e := t.find(id); e != nil {
		return t.view(e), true
	}
	return action.Action{}, false
}

// Empty reports whether the timeline remembers nothing, so that it may be removed.
func (t Timeline) Empty() bool {
	return t.Vacant() && t.Forgotten.IsZero() && t.ErasedAt.IsZero() && len(t.Tombstones) == 0 &&
		t.DigestedThrough.IsZero()
}

// Vacant reports whether the timeline has nothing that a reader could be shown. It may still turn schedules away.
func (t Timeline) Vacant() bool {
	return len(t.Entries) == 0 && len(t.Cancels) == 0 && t.Series == nil && len(t.Skips) == 0 && len(t.Operations) == 0 &&
		len(t.Pauses) == 0
}

// Anonymous reports whether the timeline is known only by the hash of its key. An erase of an unknown key is
// stored so, as it must not be what puts that key on disk.
func (t Timeline) Anonymous() bool { return t.Key == "" && t.Hash != "" }

// RunAt returns when a handler is next needed, or the zero time. It is rounded
// up to a whole microsecond, as commands are decided only at those.
func (t Timeline) RunAt() time.Time {
	if e := t.next(); e != nil {
		return roundUp(e.readyAt())
	}
	return time.Time{}
}

// MissedAt returns when an action that waits for an attempt is next given up, or the zero time.
func (t Timeline) MissedAt() (at time.Time) {
	for i := range t.Entries {
		expiry, _ := t.expiry(&t.Entries[i])
		at = sooner(at, roundUp(expiry))
	}
	return at
}

// LeaseUntil returns when the running attempt's lease lapses, or the zero time.
func (t Timeline) LeaseUntil() time.Time {
	if e := t.first(func(e *entry) bool { return e.Lease != nil }); e != nil {
		return e.Lease.Until
	}
	return time.Time{}
}

// UpkeepAt returns when [Upkeep] or an operation next has something to do, or the zero time.
func (t Timeline) UpkeepAt() time.Time {
	return sooner(sooner(t.MissedAt(), t.LeaseUntil()), t.nextStepAt())
}

// next picks the one action that may run next, or nil while one is running.
func (t Timeline) next() *entry {
	var underWay, waiting *entry
	for i := range t.Entries {
		switch e := &t.Entries[i]; {
		case e.Lease != nil:
			return nil
		case e.State == action.StateWaiting && e.SeriesID != "" && t.Series != nil && t.Series.Paused:
			// No occurrence of a paused series starts.
		case e.State == action.StateWaiting:
			if waiting == nil || e.runsBefore(waiting) {
				waiting = e
			}
		case e.State.Live():
			if underWay == nil || e.DueAt.Before(underWay.DueAt) {
				underWay = e
			}
		}
	}
	if underWay != nil {
		return underWay
	}
	return waiting
}

func (t Timeline) find(id string) *entry {
	return t.first(func(e *entry) bool { return e.ID == id })
}

func (t Timeline) first(match func(*entry) bool) *entry {
	for i := range t.Entries {
		if match(&t.Entries[i]) {
			return &t.Entries[i]
		}
	}
	return nil
}

// latest returns the match that was scheduled last, by the order of schedules.
func (t Timeline) latest(match func(*entry) bool) *entry {
	var found *entry
	for i := range t.Entries {
		if e := &t.Entries[i]; match(e) && (found == nil || e.compare(found) > 0) {
			found = e
		}
	}
	return found
}

// holderOf returns the action that has the business key onto which another is to move, or nil.
// A waiting occurrence gives way.
func (t Timeline) holderOf(due time.Time, mover *entry) *entry {
	next := t.nextOccurrence()
	return t.first(func(e *entry) bool {
		return e != mover && e != next && e.askedAt().Equal(due) && e.State != action.StateCancelled
	})
}

func (t Timeline) count(match func(*entry) bool) int {
	n := 0
	for i := range t.Entries {
		if match(&t.Entries[i]) {
			n++
		}
	}
	return n
}

func (t Timeline) view(e *entry) action.Action {
	step, steps := e.Step.Numbers()
	return action.Action{
		ID:           e.ID,
		Kind:         t.Kind,
		Key:          t.Key,
		State:        e.State,
		Version:      e.version(),
		SeriesID:     e.SeriesID,
		Items:        len(e.items()),
		Step:         step,
		Steps:        steps,
		Tenant:       e.Tenant,
		Tags:         e.Tags.View(),
		Priority:     e.Priority,
		IssuedAt:     e.IssuedAt,
		DueAt:        e.DueAt,
		NextAt:       later(e.NextAt, e.OpensAt),
		Window:       e.Window,
		WindowZone:   e.WindowZone,
		AskedAt:      e.AskedAt,
		PausedUntil:  e.PausedUntil,
		SettledAt:    e.SettledAt,
		Attempt:      e.Attempt,
		LastError:    e.LastError,
		Undoable:     e.Undoable,
		SnoozedSince: e.SnoozedSince,
		SnoozeCause:  e.SnoozeCause,
	}
}

func (t Timeline) clone() Timeline {
	t.Entries = slices.Clone(t.Entries)
	t.Cancels = slices.Clone(t.Cancels)
	t.Pauses = slices.Clone(t.Pauses)
	t.Operations = slices.Clone(t.Operations)
	t.Skips = slices.Clone(t.Skips)
	t.Tombstones = slices.Clone(t.Tombstones)
	t.Imports = slices.Clone(t.Imports)
	if t.Series != nil {
		t.Series = new(*t.Series)
	}
	return t
}
