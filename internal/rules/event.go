package rules

import (
	"time"

	"github.com/unless/unless/action"
)

// Event is one fact in a timeline's history, as it is stored. [action.Event] explains the fields that users see.
type Event struct {
	Type     action.EventType `json:"type" cbor:"9,keyasint,omitempty"`
	ActionID string           `json:"action_id,omitempty" cbor:"10,keyasint,omitempty"`
	// At is not stored with the event, since its record has it.
	At time.Time `json:"-"`

	Stamp
	Terms
	DueAt   time.Time      `json:"due_at,omitzero" cbor:"11,keyasint,omitzero"`
	NextAt  time.Time      `json:"next_at,omitzero" cbor:"12,keyasint,omitzero"`
	Attempt int            `json:"attempt,omitempty" cbor:"13,keyasint,omitempty"`
	Reason  string         `json:"reason,omitempty" cbor:"14,keyasint,omitempty"`
	Error   string         `json:"error,omitempty" cbor:"15,keyasint,omitempty"`
	Outcome action.Outcome `json:"outcome,omitempty" cbor:"16,keyasint,omitempty"`
	Mode    action.Mode    `json:"mode,omitempty" cbor:"17,keyasint,omitempty"`
	Undo    bool           `json:"undo,omitempty" cbor:"18,keyasint,omitempty"`

	// Cancel is the cancel itself, on the first event that it caused.
	Cancel *RememberedCancel `json:"cancel,omitempty" cbor:"19,keyasint,omitempty"`
	// Lease is the worker's claim (TaskStarted, CompensationStarted, TaskProgressed).
	Lease *Lease `json:"lease,omitempty" cbor:"20,keyasint,omitempty"`
	// OwnID says that the caller chose the action's id (TaskScheduled).
	OwnID bool `json:"own_id,omitempty" cbor:"21,keyasint,omitempty"`
	// Saved says that progress was saved, and EndsUndo that the action can no longer be undone (TaskProgressed).
	Saved    bool `json:"saved,omitempty" cbor:"22,keyasint,omitempty"`
	EndsUndo bool `json:"ends_undo,omitempty" cbor:"23,keyasint,omitempty"`
	// Encoded says that a codec made the payload or the progress that is stored with the event.
	Encoded bool `json:"encoded,omitempty" cbor:"24,keyasint,omitempty"`
	// Kept has the ids of the series and the actions that an erase has left on the key (TimelineErased).
	Kept []string `json:"kept,omitempty" cbor:"25,keyasint,omitempty"`

	TraceParent string `json:"traceparent,omitempty" cbor:"26,keyasint,omitempty"`
	TraceState  string `json:"tracestate,omitempty" cbor:"27,keyasint,omitempty"`
	Baggage     string `json:"baggage,omitempty" cbor:"28,keyasint,omitempty"`

	SeriesID   string      `json:"series_id,omitempty" cbor:"29,keyasint,omitempty"`
	Recurrence *Recurrence `json:"recurrence,omitempty" cbor:"30,keyasint,omitempty"`
	// CountFrom and CountThrough are as in a [series].
	CountFrom    time.Time `json:"count_from,omitzero" cbor:"78,keyasint,omitzero"`
	CountThrough time.Time `json:"count_through,omitzero" cbor:"79,keyasint,omitzero"`
	// PayloadHash tells whether a later declaration has the very same payload (SeriesDeclared).
	PayloadHash string    `json:"payload_hash,omitempty" cbor:"31,keyasint,omitempty"`
	Through     time.Time `json:"through,omitzero" cbor:"32,keyasint,omitzero"`
	Count       int       `json:"count,omitempty" cbor:"33,keyasint,omitempty"`

	// Imported is set if the action or series comes from an export (TaskScheduled, SeriesDeclared).
	Imported *Imported `json:"imported,omitempty" cbor:"34,keyasint,omitempty"`
	// HasOutput says that the handler's output is stored with the event (TaskCompleted).
	HasOutput bool `json:"has_output,omitempty" cbor:"35,keyasint,omitempty"`
	// Version is the one that the event gives its action, if it sets the payload or the fire time.
	Version int64 `json:"version,omitempty" cbor:"36,keyasint,omitempty"`
	// Request is a hash of the update's request id, if it had one (TaskUpdated).
	Request string `json:"request,omitempty" cbor:"37,keyasint,omitempty"`
	// Digest is what the event does to a digest. Item is the one that its schedule or cancel named.
	Digest *digestChange `json:"digest,omitempty" cbor:"61,keyasint,omitempty"`
	Item   string        `json:"item,omitempty" cbor:"62,keyasint,omitempty"`
	// AskedAt is the fire time before a window or a pause moved it to DueAt.
	AskedAt time.Time `json:"asked_at,omitzero" cbor:"72,keyasint,omitzero"`
	// Step is set on the TaskScheduled of a step. Span is too, unless its payload is all that the record holds.
	Step *Membership `json:"step,omitempty" cbor:"55,keyasint,omitempty"`
	Span *Span       `json:"span,omitempty" cbor:"56,keyasint,omitempty"`
	// For is the length of a pause (PauseRecorded), and PausedUntil the end of the action's (TaskRescheduled).
	For         time.Duration `json:"for,omitempty" cbor:"50,keyasint,omitempty"`
	PausedUntil time.Time     `json:"paused_until,omitzero" cbor:"51,keyasint,omitzero"`
}

// View returns the event as users see it.
func (e *Event) View() action.Event {
	view := action.Event{
		Type:        e.Type,
		ActionID:    e.ActionID,
		At:          e.At,
		IssuedAt:    e.IssuedAt,
		Reason:      e.Reason,
		Outcome:     e.Outcome,
		DueAt:       e.DueAt,
		Mode:        e.Mode,
		Grace:       e.Grace,
		StartWithin: e.StartWithin,
		GiveUpAfter: e.GiveUpAfter,
		MaxWait:     e.MaxWait,
		MaxItems:    e.MaxItems,
		Item:        e.Item,
		Window:      e.Window,
		WindowZone:  e.WindowZone,
		AskedAt:     e.AskedAt,
		Tenant:      e.Tenant,
		Tags:        e.Tags.View(),
		Priority:    e.Priority,
		TraceParent: e.TraceParent,
		TraceState:  e.TraceState,
		Baggage:     e.Baggage,
		Attempt:     e.Attempt,
		Undo:        e.Undo,
		Error:       e.Error,
		NextAt:      e.NextAt,
		SeriesID:    e.SeriesID,
		For:         e.For,
		PausedUntil: e.PausedUntil,
		Through:     e.Through,
		Count:       e.Count,
	}
	view.Step, view.Steps = e.Step.Numbers()
	if e.Recurrence != nil {
		view.Recurrence = new(action.Recurrence(*e.Recurrence))
	}
	if e.Cancel != nil {
		view.Force, view.Seal = e.Cancel.Force, e.Cancel.Seal
	}
	return view
}

// Lease is a worker's claim on one attempt. It says what follows a failure, so
// that a process without the handler can recover an action whose worker died.
type Lease struct {
	// Claim is unique to the attempt, which belongs to its worker up to Until.
	Claim string    `json:"claim" cbor:"1,keyasint,omitempty"`
	Until time.Time `json:"until" cbor:"2,keyasint,omitzero"`
	// Last says that no attempt is left after this one.
	Last bool `json:"last,omitempty" cbor:"3,keyasint,omitempty"`
	// Backoff is the wait before the next attempt, should this one fail.
	Backoff time.Duration `json:"backoff,omitempty" cbor:"4,keyasint,omitempty"`
}

// RememberedCancel is a cancel as a timeline keeps it, since a schedule that it
// covers may still be on its way.
type RememberedCancel struct {
	Stamp
	// ArrivedAt is when it was recorded. Its retention runs from then.
	ArrivedAt time.Time `json:"arrived_at" cbor:"3,keyasint,omitzero"`
	// Arrival numbers the schedules and cancels of a timeline as they arrive.
	Arrival int `json:"arrival" cbor:"4,keyasint,omitempty"`
	// ID, Force, Seal and Reason are the options that it was given.
	ID     string `json:"id,omitempty" cbor:"5,keyasint,omitempty"`
	Force  bool   `json:"force,omitempty" cbor:"6,keyasint,omitempty"`
	Seal   bool   `json:"seal,omitempty" cbor:"7,keyasint,omitempty"`
	Reason string `json:"reason,omitempty" cbor:"8,keyasint,omitempty"`
	// Tenant is the one that the cancel named. A seal that named none has that of its key.
	Tenant string `json:"tenant,omitempty" cbor:"9,keyasint,omitempty"`
	// Erased says that a seal has outlasted an erase, after which it covers no series.
	Erased bool `json:"erased,omitempty" cbor:"10,keyasint,omitempty"`
	// Item is a hash of the id of the item that it names. Withdrawn is set if it took that out of a digest.
	Item      string     `json:"item,omitempty" cbor:"60,keyasint,omitempty"`
	Withdrawn *withdrawn `json:"withdrawn,omitempty" cbor:"61,keyasint,omitempty"`
}
