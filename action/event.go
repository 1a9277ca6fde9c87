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
	// TaskDebounced is a schedule that changed a debounced action or a digest in place.
	TaskDebounced EventType = "TaskDebounced"
	// TaskUpdated changes an action's payload, or withdraws items from a digest.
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
	// TaskPostponed makes the next attempt wait until the action's window opens.
	TaskPostponed EventType = "TaskPostponed"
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
	// PauseRecorded is a pause of the key's countdown, or a resume if it has no For. It has no ActionID.
	// A TaskRescheduled follows for each action that it moves.
	PauseRecorded EventType = "PauseRecorded"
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
	return append(slices.Compact(types), CancelRecorded, PauseRecorded, TimelineErased,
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
	// A completion whose output could not be kept has "output_too_large", "output_unreadable",
	// "output_not_encrypted" or "output_no_room".
	// The erase of an erase-all has "erase_all".
	// An action that the rules abort has "deadline" or "too_many_failed". Occurrences that are left out have
	// "catch_up", "too_many_overdue", "missed", "paused", "skipped", "displaced", "replaced" or "cancelled".
	// An action that a pause of its countdown moves has "paused", or "resumed" if the pause is over.
	// A skip has "no_occurrence" if it named none when it was recorded.
	Reason string `json:"reason,omitempty"`
	// Force and Seal are the options of a cancel, on the first event that it caused.
	Force bool `json:"force,omitempty"`
	Seal  bool `json:"seal,omitempty"`
	// Outcome is the answer that the cancel got (CancelRecorded).
	Outcome Outcome `json:"outcome,omitempty"`

	// DueAt is the fire time (TaskScheduled, TaskRescheduled, TaskDebounced, SkipRecorded, OccurrencesLeftOut).
	DueAt time.Time `json:"due_at,omitzero"`
	// Mode, Grace, StartWithin, GiveUpAfter, MaxWait, Tenant and Tags are as scheduled
	// (TaskScheduled, TaskDebounced, SeriesDeclared). No mode means replace.
	Mode        Mode          `json:"mode,omitempty"`
	Grace       time.Duration `json:"grace,omitempty"`
	StartWithin time.Duration `json:"start_within,omitempty"`
	GiveUpAfter time.Duration `json:"give_up_after,omitempty"`
	MaxWait     time.Duration `json:"max_wait,omitempty"`
	Tenant      string        `json:"tenant,omitempty"`
	Tags        Tags          `json:"tags,omitzero"`
	// Window and WindowZone are as scheduled too. AskedAt is the fire time before a window or a pause moved it to DueAt.
	Window     string    `json:"window,omitempty"`
	WindowZone string    `json:"tz,omitempty"`
	AskedAt    time.Time `json:"asked_at,omitzero"`
	// Priority is as scheduled, on the same events.
	Priority Priority `json:"priority,omitzero"`
	// Item is the item of a digest that is added (TaskScheduled, TaskDebounced), or that a cancel names
	// (TaskUpdated, TaskCancelled, CancelRecorded). MaxItems is as scheduled.
	Item     string `json:"item,omitempty"`
	MaxItems int    `json:"max_items,omitempty"`
	// TraceParent and TraceState are the W3C trace context of a schedule. Baggage is its W3C baggage, if the scheduler keeps that.
	TraceParent string `json:"traceparent,omitempty"`
	TraceState  string `json:"tracestate,omitempty"`
	Baggage     string `json:"baggage,omitempty"`

	// For is the longest that a pause lasts (PauseRecorded). PausedUntil is when the action's ends (TaskRescheduled).
	For         time.Duration `json:"for,omitempty"`
	PausedUntil time.Time     `json:"paused_until,omitzero"`

	// Attempt counts from 1 (the events that start and end an attempt).
	Attempt int `json:"attempt,omitempty"`
	// Undo says that the action can be undone (TaskStarted), or is to be (TaskStopRequested).
	Undo bool `json:"undo,omitempty"`
	// Error is what went wrong, or the cause of a snooze (the events that end an attempt).
	Error string `json:"error,omitempty"`
	// NextAt is the earliest time of the next attempt
	// (TaskDeferred, CompensationDeferred, TaskPostponed, and the TaskScheduled of an occurrence).
	NextAt time.Time `json:"next_at,omitzero"`

	// SeriesID names the series (its own events, and the TaskScheduled of an occurrence).
	SeriesID string `json:"series_id,omitempty"`
	// Recurrence is as declared (SeriesDeclared).
	Recurrence *Recurrence `json:"recurrence,omitempty"`
	// Through is the fire time of the last occurrence that is left out. Count is how
	// many are left out, or 0 if there are more than 1,000 (OccurrencesLeftOut).
	Through time.Time `json:"through,omitzero"`
	Count   int       `json:"count,omitempty"`
	// Step and Steps are as in an [Action] (TaskScheduled).
	Step  int `json:"step,omitempty"`
	Steps int `json:"steps,omitempty"`
}
