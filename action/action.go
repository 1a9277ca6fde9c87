package action

import (
	"cmp"
	"time"
)

// Action is one scheduled execution, as it stood at some moment.
type Action struct {
	ID    string `json:"id"`
	Kind  string `json:"kind,omitempty"`
	Key   string `json:"key,omitempty"`
	State State  `json:"state"`
	// IssuedAt is the stamp: when the user gave the command.
	IssuedAt time.Time `json:"issued_at"`
	// DueAt is the fire time.
	DueAt time.Time `json:"due_at"`
	// NextAt is set while a grace, a backoff or a snooze holds the next attempt back.
	NextAt time.Time `json:"next_at,omitzero"`
	// SettledAt is set while the action is settled. Its retention runs from then.
	SettledAt time.Time `json:"settled_at,omitzero"`
	// Attempt is the number of the latest attempt, or 0 before the first.
	Attempt int `json:"attempt,omitempty"`
	// LastError is the latest error of the handler or its undo, cut to 1 KiB.
	LastError string `json:"last_error,omitempty"`
	// Undoable says that the action has started and can be undone.
	Undoable bool `json:"undoable,omitempty"`
}

// BusinessKey names the action's effect, as "kind:key:fire time". It is the
// same on every attempt, so handlers use it as their idempotency key.
func (a Action) BusinessKey() string {
	return a.Kind + ":" + a.Key + ":" + a.DueAt.UTC().Format(time.RFC3339Nano)
}

// entry is an action with all that the rules keep about it. Its Kind and Key
// stay empty, as the timeline has them.
type entry struct {
	Action
	Arrival   int  `json:"arrival"`
	Mode      Mode `json:"mode,omitempty"`
	Unstamped bool `json:"unstamped,omitempty"`
	// Rank stands in for the stamp of an unstamped schedule that must sort after a later stamp.
	Rank time.Time `json:"rank,omitzero"`
	// FirstDueAt is the fire time first asked for, once the action has been moved.
	FirstDueAt  time.Time     `json:"first_due_at,omitzero"`
	Grace       time.Duration `json:"grace,omitempty"`
	StartWithin time.Duration `json:"start_within,omitempty"`
	// Spent counts the attempts used up.
	Spent int `json:"spent,omitempty"`
	// Lease is shared between copies of a timeline: replace it, never change it.
	Lease     *Lease `json:"lease,omitempty"`
	Stopping  bool   `json:"stopping,omitempty"`
	UndoAsked bool   `json:"undo_asked,omitempty"`
	UndoEnded bool   `json:"undo_ended,omitempty"`
	// PayloadSeq and ProgressSeq name the records that hold those bytes. Zero
	// means the record that holds this state, whose sequence is not known until it is stored.
	PayloadSeq  uint64 `json:"payload_seq,omitempty"`
	HasProgress bool   `json:"has_progress,omitempty"`
	ProgressSeq uint64 `json:"progress_seq,omitempty"`
}

func (e *entry) rank() time.Time { return orElse(e.Rank, e.IssuedAt) }

// readyAt is never before the fire time, even if a clock that is behind set NextAt.
func (e *entry) readyAt() time.Time { return later(e.NextAt, e.DueAt) }

func (e *entry) replaces() bool { return e.Mode == "" }

func (e *entry) hasStarted() bool {
	return e.State != StateWaiting && e.State != StateCancelled && e.State != StateMissed
}

// missedAt is when a waiting action is given up, or zero.
func (e *entry) missedAt() time.Time {
	if e.State != StateWaiting || e.StartWithin == 0 {
		return time.Time{}
	}
	return e.DueAt.Add(e.StartWithin)
}

// compare orders schedules by stamp, then fire time, then arrival.
func (e *entry) compare(other *entry) int {
	return cmp.Or(e.rank().Compare(other.rank()), e.DueAt.Compare(other.DueAt), cmp.Compare(e.Arrival, other.Arrival))
}

func orElse(t, fallback time.Time) time.Time {
	if t.IsZero() {
		return fallback
	}
	return t
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// sooner treats the zero time as never.
func sooner(a, b time.Time) time.Time {
	if a.IsZero() || (!b.IsZero() && b.Before(a)) {
		return b
	}
	return a
}

// roundUp makes a time whole microseconds, which SQL databases keep exactly.
func roundUp(t time.Time) time.Time {
	return t.Add(time.Microsecond - 1).Truncate(time.Microsecond)
}
