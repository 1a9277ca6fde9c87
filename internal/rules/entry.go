package rules

import (
	"cmp"
	"time"

	"github.com/unless/unless/action"
)

// entry is an action with all that the rules keep about it. Its Kind and Key
// stay empty, as the timeline has them.
type entry struct {
	action.Action
	Arrival   int         `json:"arrival"`
	Mode      action.Mode `json:"mode,omitempty"`
	Unstamped bool        `json:"unstamped,omitempty"`
	// Rank stands in for the stamp of an unstamped schedule that must sort after a later stamp.
	Rank time.Time `json:"rank,omitzero"`
	// FirstDueAt is the fire time first asked for, once the action has been moved.
	FirstDueAt  time.Time     `json:"first_due_at,omitzero"`
	Grace       time.Duration `json:"grace,omitempty"`
	StartWithin time.Duration `json:"start_within,omitempty"`
	// Spent counts the attempts used up.
	Spent int `json:"spent,omitempty"`
	// Lease is shared between copies of a timeline: replace it, never change it.
	Lease     *action.Lease `json:"lease,omitempty"`
	Stopping  bool          `json:"stopping,omitempty"`
	UndoAsked bool          `json:"undo_asked,omitempty"`
	UndoEnded bool          `json:"undo_ended,omitempty"`
	// PayloadSeq and ProgressSeq name the records that hold those bytes. Zero
	// means the record that holds this state, whose sequence is not known until it is stored.
	PayloadSeq  uint64 `json:"payload_seq,omitempty"`
	HasProgress bool   `json:"has_progress,omitempty"`
	ProgressSeq uint64 `json:"progress_seq,omitempty"`
	// Origin is the record that scheduled the action, which a carry leaves behind. The first
	// release does not store it: if it is zero, the record at PayloadSeq has it.
	Origin uint64 `json:"origin,omitempty"`

	GiveUpAfter time.Duration `json:"give_up_after,omitempty"`
	// MaxWait counts from FirstIssuedAt, which is the earliest stamp of a debounced action once it has had a second.
	MaxWait       time.Duration `json:"max_wait,omitempty"`
	FirstIssuedAt time.Time     `json:"first_issued_at,omitzero"`
	// HistoryApart says that the action's events begin in the record at HistorySeq, and not in that of its
	// payload. That is so for an occurrence, and once the payload has been changed.
	HistoryApart bool   `json:"history_apart,omitempty"`
	HistorySeq   uint64 `json:"history_seq,omitempty"`
	// StampSeq is the record that gave the action its present stamp. It is kept only with labels, to be held against an operation's fence.
	StampSeq uint64 `json:"stamp_seq,omitempty"`
	// Encoded and ProgressEncoded say that a codec made the payload and the progress.
	Encoded         bool `json:"encoded,omitempty"`
	ProgressEncoded bool `json:"progress_encoded,omitempty"`
	// OwnID says that the caller chose the id, and may schedule with it again at any time.
	OwnID bool `json:"own_id,omitempty"`
	// Superseded says that the action which superseded this one is forgotten.
	Superseded bool `json:"superseded,omitempty"`
}

func (e *entry) rank() time.Time { return orElse(e.Rank, e.IssuedAt) }

// readyAt is never before the fire time, even if a clock that is behind set NextAt.
func (e *entry) readyAt() time.Time { return later(e.NextAt, e.DueAt) }

func (e *entry) replaces() bool { return e.Mode == "" }

func (e *entry) hasStarted() bool {
	return e.State != action.StateWaiting && e.State != action.StateCancelled && e.State != action.StateMissed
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
