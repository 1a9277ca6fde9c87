package action

import (
	"slices"
	"time"
)

// EventType names something that happened on a timeline.
type EventType string

const (
	// TaskScheduled makes an action.
	TaskScheduled EventType = "TaskScheduled"
	// TaskRescheduled moves its fire time.
	TaskRescheduled EventType = "TaskRescheduled"
	// TaskDebounced is a schedule that changed a debounced action in place.
	TaskDebounced EventType = "TaskDebounced"
	// TaskUpdated changes an action's payload.
	TaskUpdated EventType = "TaskUpdated"
	// TaskCancelled takes it back before it starts.
	TaskCancelled EventType = "TaskCancelled"
	// TaskMissed gives it up, as it did not start in time.
	TaskMissed EventType = "TaskMissed"
	// TaskStarted begins an attempt.
	TaskStarted EventType = "TaskStarted"
	// TaskProgressed renews an attempt's lease, and may save progress or end the chance to undo.
	TaskProgressed EventType = "TaskProgressed"
	// TaskCompleted ends an attempt that succeeded.
	TaskCompleted EventType = "TaskCompleted"
	// TaskDeferred ends an attempt that another will follow.
	TaskDeferred EventType = "TaskDeferred"
	// TaskFailed ends the last attempt, and parks the action.
	TaskFailed EventType = "TaskFailed"
	// TaskRetried puts a failed action back.
	TaskRetried EventType = "TaskRetried"
	// TaskExpedited ends a backoff or a snooze, or shortens a backoff.
	TaskExpedited EventType = "TaskExpedited"
	// TaskStopRequested asks the running attempt to end.
	TaskStopRequested EventType = "TaskStopRequested"
	// TaskAborted ends an action that was stopped.
	TaskAborted EventType = "TaskAborted"
	// CompensationRequested asks for the undo.
	CompensationRequested EventType = "CompensationRequested"
	// CompensationStarted begins an attempt of the undo.
	CompensationStarted EventType = "CompensationStarted"
	// CompensationDeferred ends one that another will follow.
	CompensationDeferred EventType = "CompensationDeferred"
	// CompensationCompleted ends one that succeeded.
	CompensationCompleted EventType = "CompensationCompleted"
	// CompensationFailed ends the last, and parks the action.
	CompensationFailed EventType = "CompensationFailed"
	// CompensationRetried puts a failed undo back.
	CompensationRetried EventType = "CompensationRetried"
	// CancelRecorded is a cancel that changed no action. It has no ActionID.
	CancelRecorded EventType = "CancelRecorded"
	// TimelineErased is an erase of the key. It has no ActionID.
	TimelineErased EventType = "TimelineErased"
)

// The events of a series. None has an ActionID.
const (
	// SeriesDeclared makes a series, in place of any that the key had.
	SeriesDeclared EventType = "SeriesDeclared"
	// SeriesRedeclared is the same declaration again, which raises the series' stamp.
	SeriesRedeclared EventType = "SeriesRedeclared"
	// SeriesPaused begins a pause of the series.
	SeriesPaused EventType = "SeriesPaused"
	// SeriesResumed ends the pause.
	SeriesResumed EventType = "SeriesResumed"
	// SeriesCancelled says that no occurrence that is due after the event's IssuedAt will start.
	SeriesCancelled EventType = "SeriesCancelled"
	// SeriesEnded says that no further occurrence is to come.
	SeriesEnded EventType = "SeriesEnded"
	// SkipRecorded remembers that no occurrence is to run at the event's DueAt.
	SkipRecorded EventType = "SkipRecorded"
	// OccurrencesLeftOut says that the occurrences from the event's DueAt to its Through do not run.
	OccurrencesLeftOut EventType = "OccurrencesLeftOut"
)

// EventTypes lists every type of event.
func EventTypes() []EventType {
	var types []EventType
	for _, row := range transitionTable() {
		types = append(types, EventType(row.Name))
	}
	return append(slices.Compact(types), CancelRecorded, TimelineErased,
		SeriesDeclared, SeriesRedeclared, SeriesPaused, SeriesResumed, SeriesCancelled, SeriesEnded, SkipRecorded, OccurrencesLeftOut)
}

// Event is one fact in a timeline's history. After the first three
// fields, each is set only on the events that its comment names.
type Event struct {
	// Type is what happened, and ActionID to which action, if any.
	Type     EventType `json:"type"`
	ActionID string    `json:"action_id,omitempty"`
	// At is when the event was decided.
	At time.Time `json:"at,omitzero"`

	// IssuedAt is the stamp of the schedule or cancel that caused the event.
	IssuedAt time.Time `json:"issued_at,omitzero"`
	// Reason is the reason of the cancel that caused the event, or "replaced" when a schedule did.
	// After an attempt that did not succeed it is "error", "permanent", "snooze", "shutdown" or "lost".
	// The erase of an erase-all has "erase_all".
	// An action that the rules abort has "deadline" or "too_many_failed". Occurrences that are left out have
	// "catch_up", "too_many_overdue", "missed", "paused", "skipped", "displaced", "replaced" or "cancelled".
	// A skip has "no_occurrence" if it named none when it was recorded.
	Reason string `json:"reason,omitempty"`
	// Cancel is the cancel itself, on the first event that it caused.
	Cancel *RememberedCancel `json:"cancel,omitempty"`
	// Outcome is the answer that the cancel got (CancelRecorded).
	Outcome Outcome `json:"outcome,omitempty"`

	// DueAt is the fire time (TaskScheduled, TaskRescheduled, TaskDebounced, SkipRecorded, OccurrencesLeftOut).
	DueAt time.Time `json:"due_at,omitzero"`
	// Mode, Grace and StartWithin are as scheduled (TaskScheduled, TaskDebounced, SeriesDeclared). No mode means replace.
	Mode        Mode          `json:"mode,omitempty"`
	Grace       time.Duration `json:"grace,omitempty"`
	StartWithin time.Duration `json:"start_within,omitempty"`
	// Unstamped says that the caller gave no stamp (TaskScheduled).
	Unstamped bool `json:"unstamped,omitempty"`
	// TraceParent and TraceState are the caller's W3C trace context (TaskScheduled).
	TraceParent string `json:"traceparent,omitempty"`
	TraceState  string `json:"tracestate,omitempty"`

	// Attempt counts from 1 (the events that start and end an attempt).
	Attempt int `json:"attempt,omitempty"`
	// Lease is the worker's claim (TaskStarted, CompensationStarted, TaskProgressed).
	Lease *Lease `json:"lease,omitempty"`
	// Undo says that the action can be undone (TaskStarted), or is to be (TaskStopRequested).
	Undo bool `json:"undo,omitempty"`
	// Saved says that progress was saved, and EndsUndo that the action can no
	// longer be undone (TaskProgressed).
	Saved    bool `json:"saved,omitempty"`
	EndsUndo bool `json:"ends_undo,omitempty"`
	// Error is what went wrong, or the cause of a snooze (the events that end an attempt).
	Error string `json:"error,omitempty"`
	// NextAt is the earliest time of the next attempt (TaskDeferred, CompensationDeferred, the TaskScheduled of an occurrence,
	// and a TaskExpedited that only shortens a backoff).
	NextAt time.Time `json:"next_at,omitzero"`

	// GiveUpAfter and MaxWait are as scheduled (TaskScheduled, TaskDebounced, SeriesDeclared).
	GiveUpAfter time.Duration `json:"give_up_after,omitempty"`
	MaxWait     time.Duration `json:"max_wait,omitempty"`
	// Tenant and Tags are as scheduled (TaskScheduled, TaskDebounced, SeriesDeclared).
	Tenant string `json:"tenant,omitempty"`
	Tags   Tags   `json:"tags,omitzero"`
	// SeriesID names the series (its own events, and the TaskScheduled of an occurrence).
	SeriesID string `json:"series_id,omitempty"`
	// Recurrence is as declared, and PayloadHash tells whether a later declaration has the same payload (SeriesDeclared).
	// A SeriesRedeclared has a Recurrence if it gives a CatchUp to a series that had none.
	Recurrence  *Recurrence `json:"recurrence,omitempty"`
	PayloadHash string      `json:"payload_hash,omitempty"`

	// Baggage is the W3C baggage of a schedule, if its scheduler was set to keep that.
	Baggage string `json:"baggage,omitempty"`
	// Encoded says that the payload or the progress that was stored with the event was encoded by a codec.
	Encoded bool `json:"encoded,omitempty"`

	// OwnID says that the caller chose the action's id (TaskScheduled).
	OwnID bool `json:"own_id,omitempty"`
	// Kept says what an erase has left on the key, if anything (TimelineErased).
	Kept *KeptByErase `json:"kept,omitempty"`

	// Through is the fire time of the last occurrence that is left out. Count is how
	// many are left out, or 0 if there are more than 1,000 (OccurrencesLeftOut).
	Through time.Time `json:"through,omitzero"`
	Count   int       `json:"count,omitempty"`
}

// KeptByErase names the actions and the series that an erase has left on their key.
type KeptByErase struct {
	// IDs has that of the series first, if it is kept.
	IDs []string `json:"ids,omitempty"`
}

// Lease is a worker's claim on one attempt. It says what follows a failure, so
// that a process without the handler can recover an action whose worker died.
type Lease struct {
	// Claim is unique to the attempt, which belongs to its worker up to Until.
	Claim string    `json:"claim"`
	Until time.Time `json:"until"`
	// Last says that no attempt is left after this one.
	Last bool `json:"last,omitempty"`
	// Backoff is the wait before the next attempt, should this one fail.
	Backoff time.Duration `json:"backoff,omitempty"`
}

// RememberedCancel is a cancel as a timeline keeps it, since a schedule that it
// covers may still be on its way.
type RememberedCancel struct {
	// IssuedAt is its stamp. Unstamped says that the caller gave none.
	IssuedAt time.Time `json:"issued_at"`
	// ArrivedAt is when it was recorded. Its retention runs from then.
	ArrivedAt time.Time `json:"arrived_at"`
	// Arrival numbers the schedules and cancels of a timeline as they arrive.
	Arrival   int  `json:"arrival"`
	Unstamped bool `json:"unstamped,omitempty"`
	// ID, Force, Seal and Reason are the options that it was given.
	ID     string `json:"id,omitempty"`
	Force  bool   `json:"force,omitempty"`
	Seal   bool   `json:"seal,omitempty"`
	Reason string `json:"reason,omitempty"`
	// Tenant is the one that the cancel named. A seal that named none has that of its key.
	Tenant string `json:"tenant,omitempty"`
	// Erased says that a seal has outlasted an erase, after which it covers no series.
	Erased bool `json:"erased,omitempty"`
}
