package action

import (
	"time"
)

// Action is one scheduled execution, as it stood at some moment.
type Action struct {
	// ID is the caller's own, or else a UUIDv7.
	ID string `json:"id"`
	// Kind and Key name the action's timeline.
	Kind string `json:"kind,omitempty"`
	Key  string `json:"key,omitempty"`
	// State is where the action stands in its life.
	State State `json:"state"`
	// Version changes with the payload or the fire time, and no other action of the key ever has it.
	// It is not a count of the changes.
	Version int64 `json:"version"`
	// IssuedAt is the stamp: when the user gave the command.
	IssuedAt time.Time `json:"issued_at"`
	// DueAt is the fire time.
	DueAt time.Time `json:"due_at"`
	// NextAt is set while a grace, jitter, a backoff, a snooze or a window holds the next attempt back.
	NextAt time.Time `json:"next_at,omitzero"`
	// PausedUntil is set while the countdown is stopped. DueAt is then the fire time if nobody resumes it sooner.
	PausedUntil time.Time `json:"paused_until,omitzero"`
	// SettledAt is set while the action is settled. Its retention runs from then.
	SettledAt time.Time `json:"settled_at,omitzero"`
	// Attempt is the number of the latest attempt, or 0 before the first.
	Attempt int `json:"attempt,omitempty"`
	// LastError is the latest error of the handler or its undo, cut to 1 KiB.
	LastError string `json:"last_error,omitempty"`
	// Undoable says that the action has started and can be undone.
	Undoable bool `json:"undoable,omitempty"`
	// SnoozedSince is when the action began to snooze. Further snoozes keep it. It is
	// zero once an attempt has succeeded or failed, or the action has been stopped.
	SnoozedSince time.Time `json:"snoozed_since,omitzero"`
	// SnoozeCause is the cause that the handler gave for the latest
	// snooze, cut to 256 bytes. It is cleared with SnoozedSince.
	SnoozeCause string `json:"snooze_cause,omitempty"`
	// SeriesID is set if the action is an occurrence of a series.
	SeriesID string `json:"series_id,omitempty"`
	// Items is how many items a digest has. Its payload is the list of theirs.
	Items int `json:"items,omitempty"`
	// Tenant and Tags are as scheduled.
	Tenant string `json:"tenant,omitempty"`
	Tags   Tags   `json:"tags,omitzero"`
	// Window is the hours in which attempts may start, by the clock of WindowZone.
	Window     string `json:"window,omitempty"`
	WindowZone string `json:"tz,omitempty"`
	// AskedAt is the fire time before a window or a pause moved it to DueAt. It is zero if neither did.
	AskedAt time.Time `json:"asked_at,omitzero"`
	// Priority is as scheduled.
	Priority Priority `json:"priority,omitzero"`
	// Step counts from 1 to Steps, if the action is a step of a sequence.
	Step  int `json:"step,omitempty"`
	Steps int `json:"steps,omitempty"`
}

// BusinessKey names the action's effect, as "kind:key:fire time". It is the
// same on every attempt, so handlers use it as their idempotency key.
// It has the fire time from before a window or a pause moved it, since many actions can move to one opening.
func (a Action) BusinessKey() string {
	at := a.DueAt
	if !a.AskedAt.IsZero() {
		at = a.AskedAt
	}
	return a.Kind + ":" + a.Key + ":" + at.UTC().Format(time.RFC3339Nano)
}
