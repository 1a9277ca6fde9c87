package rules

import (
	"cmp"
	"time"

	"github.com/unless/unless/action"
)

// entry is an action with all that the rules keep about it. [action.Action] explains the fields that users see.
type entry struct {
	ID    string       `json:"id" cbor:"9,keyasint,omitempty"`
	State action.State `json:"state" cbor:"10,keyasint,omitempty"`
	Stamp
	Terms
	DueAt     time.Time `json:"due_at" cbor:"11,keyasint,omitzero"`
	NextAt    time.Time `json:"next_at,omitzero" cbor:"12,keyasint,omitzero"`
	SettledAt time.Time `json:"settled_at,omitzero" cbor:"13,keyasint,omitzero"`
	Attempt   int       `json:"attempt,omitempty" cbor:"14,keyasint,omitempty"`
	SeriesID  string    `json:"series_id,omitempty" cbor:"15,keyasint,omitempty"`

	LastError    string    `json:"last_error,omitempty" cbor:"16,keyasint,omitempty"`
	Undoable     bool      `json:"undoable,omitempty" cbor:"17,keyasint,omitempty"`
	SnoozedSince time.Time `json:"snoozed_since,omitzero" cbor:"18,keyasint,omitzero"`
	SnoozeCause  string    `json:"snooze_cause,omitempty" cbor:"19,keyasint,omitempty"`

	// Arrival numbers the schedules and cancels of a timeline as they arrive.
	Arrival int         `json:"arrival" cbor:"20,keyasint,omitempty"`
	Mode    action.Mode `json:"mode,omitempty" cbor:"21,keyasint,omitempty"`
	// Rank stands in for the stamp of an unstamped schedule that must sort after a later stamp.
	Rank time.Time `json:"rank,omitzero" cbor:"22,keyasint,omitzero"`
	// FirstDueAt is the fire time first asked for, once the action has been moved.
	FirstDueAt time.Time `json:"first_due_at,omitzero" cbor:"23,keyasint,omitzero"`
	// Spent counts the attempts used up.
	Spent int `json:"spent,omitempty" cbor:"24,keyasint,omitempty"`
	// Lease is shared between copies of a timeline: replace it, never change it.
	Lease     *Lease `json:"lease,omitempty" cbor:"25,keyasint,omitempty"`
	Stopping  bool   `json:"stopping,omitempty" cbor:"26,keyasint,omitempty"`
	UndoAsked bool   `json:"undo_asked,omitempty" cbor:"27,keyasint,omitempty"`
	UndoEnded bool   `json:"undo_ended,omitempty" cbor:"28,keyasint,omitempty"`
	// PayloadSeq and ProgressSeq name the records that hold those bytes. Zero
	// means the record that holds this state, whose sequence is not known until it is stored.
	PayloadSeq  uint64 `json:"payload_seq,omitempty" cbor:"29,keyasint,omitempty"`
	HasProgress bool   `json:"has_progress,omitempty" cbor:"30,keyasint,omitempty"`
	ProgressSeq uint64 `json:"progress_seq,omitempty" cbor:"31,keyasint,omitempty"`
	// Origin is the record that scheduled the action, which a carry leaves behind.
	Origin uint64 `json:"origin,omitempty" cbor:"32,keyasint,omitempty"`

	// FirstIssuedAt is the earliest stamp of a debounced action once it has had a second. MaxWait counts from it.
	FirstIssuedAt time.Time `json:"first_issued_at,omitzero" cbor:"33,keyasint,omitzero"`
	// HistoryApart says that the action's events begin in the record at HistorySeq, and not in that of its
	// payload. That is so for an occurrence, and once the payload has been changed.
	HistoryApart bool   `json:"history_apart,omitempty" cbor:"34,keyasint,omitempty"`
	HistorySeq   uint64 `json:"history_seq,omitempty" cbor:"35,keyasint,omitempty"`
	// StampSeq is the record that gave the action its present stamp. It is kept only if the action has labels, and
	// tells whether the action arrived before an operation on one of them.
	StampSeq uint64 `json:"stamp_seq,omitempty" cbor:"36,keyasint,omitempty"`
	// Encoded and ProgressEncoded say that a codec made the payload and the progress.
	Encoded         bool `json:"encoded,omitempty" cbor:"37,keyasint,omitempty"`
	ProgressEncoded bool `json:"progress_encoded,omitempty" cbor:"38,keyasint,omitempty"`
	// OwnID says that the caller chose the id, and may schedule with it again at any time.
	OwnID bool `json:"own_id,omitempty" cbor:"39,keyasint,omitempty"`
	// Superseded says that the action which superseded this one is forgotten.
	Superseded bool `json:"superseded,omitempty" cbor:"40,keyasint,omitempty"`
	// HasOutput says that the handler left an output. OutputSeq names its record, as PayloadSeq does the payload's.
	HasOutput bool   `json:"has_output,omitempty" cbor:"41,keyasint,omitempty"`
	OutputSeq uint64 `json:"output_seq,omitempty" cbor:"42,keyasint,omitempty"`
	// Version is zero until an action of format 1 or 2 is changed: see [entry.version].
	Version int64 `json:"version,omitempty" cbor:"43,keyasint,omitempty"`
	// EndReason is the reason of the event with which the rules, and not a cancel or a handler, ended the action.
	EndReason string `json:"end_reason,omitempty" cbor:"46,keyasint,omitempty"`
	// Digest is set in the mode digest.
	Digest *digest `json:"digest,omitempty" cbor:"61,keyasint,omitempty"`
	// AskedAt is the fire time before a window or a pause moved it. OpensAt is the opening to which an attempt is postponed.
	AskedAt time.Time `json:"asked_at,omitzero" cbor:"72,keyasint,omitzero"`
	OpensAt time.Time `json:"opens_at,omitzero" cbor:"73,keyasint,omitzero"`
	// Step is set on a step of a sequence. NextStepAt is when it gives up for the next, or zero.
	Step       *Membership `json:"step,omitempty" cbor:"55,keyasint,omitempty"`
	NextStepAt time.Time   `json:"next_step_at,omitzero" cbor:"56,keyasint,omitzero"`
	// PausedUntil is set while the countdown is stopped.
	PausedUntil time.Time `json:"paused_until,omitzero" cbor:"51,keyasint,omitzero"`
	// Stoppage stands for the pauses that the key has forgotten. It is shared as Lease is.
	Stoppage *Stoppage `json:"stoppage,omitempty" cbor:"52,keyasint,omitempty"`
}

func (e *entry) rank() time.Time { return orElse(e.Rank, e.IssuedAt) }

// readyAt is never before the fire time, even if a clock that is behind set NextAt.
func (e *entry) readyAt() time.Time { return later(e.NextAt, e.turnAt()) }

func (e *entry) replaces() bool { return e.Mode == "" }

func (e *entry) hasStarted() bool {
	return e.State != action.StateWaiting && e.State != action.StateCancelled && e.State != action.StateMissed
}

// compare orders schedules by stamp, then fire time, then arrival.
func (e *entry) compare(other *entry) int {
	if e.Step != nil || other.Step != nil {
		return cmp.Or(e.rank().Compare(other.rank()), e.compareSteps(other))
	}
	return cmp.Or(
		e.rank().Compare(other.rank()),
		e.askedAt().Compare(other.askedAt()),
		cmp.Compare(e.Arrival, other.Arrival),
	)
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
