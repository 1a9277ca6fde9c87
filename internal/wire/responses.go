package wire

import (
	"encoding/json"
	"time"

	"github.com/unless/unless/action"
)

// Action is an action as every route shows it.
type Action struct {
	ID          string       `json:"id"`
	Kind        string       `json:"kind"`
	Key         string       `json:"key"`
	State       action.State `json:"state"`
	Version     int64        `json:"version"`
	IssuedAt    time.Time    `json:"issued_at"`
	DueAt       time.Time    `json:"due_at"`
	BusinessKey string       `json:"business_key"`
	Attempt     int          `json:"attempt"`
	LastError   string       `json:"last_error"`
	NextAt      time.Time    `json:"next_at,omitzero"`
	SettledAt   time.Time    `json:"settled_at,omitzero"`
	Undoable    bool         `json:"undoable,omitempty"`
	// SnoozedSince and SnoozeCause are set from the first snooze until an attempt ends otherwise.
	SnoozedSince time.Time `json:"snoozed_since,omitzero"`
	SnoozeCause  string    `json:"snooze_cause,omitempty"`
	// PausedUntil is set while the countdown is stopped. DueAt is then the fire time if nobody resumes it.
	PausedUntil time.Time `json:"paused_until,omitzero"`
	// SeriesID is set on an occurrence of a series.
	SeriesID string      `json:"series_id,omitempty"`
	Tenant   string      `json:"tenant,omitempty"`
	Tags     action.Tags `json:"tags,omitzero"`
	// AskedAt is set if a window or a pause has moved the fire time.
	Window     string    `json:"window,omitempty"`
	WindowZone string    `json:"tz,omitempty"`
	AskedAt    time.Time `json:"asked_at,omitzero"`

	Priority action.Priority `json:"priority,omitzero"`
	// Items is how many a digest has. A [Timeline] also has their ids, in the order of the payload's list.
	Items   int      `json:"items,omitempty"`
	ItemIDs []string `json:"item_ids,omitempty"`
	// Step counts from 1 to Steps, on a step of a sequence.
	Step  int `json:"step,omitempty"`
	Steps int `json:"steps,omitempty"`
	// Superseded says, in a list or a timeline, that it is parked and a later replace or debounce of its key has started.
	Superseded bool `json:"superseded,omitempty"`
	// Why is nil if the action is running or has succeeded.
	Why *Why `json:"why,omitempty"`
	// Payload is set only in a [Timeline]. Encrypted is set in its place if the server cannot decode it.
	Encrypted bool            `json:"encrypted,omitempty"`
	Payload   json.RawMessage `json:"payload,omitempty"`
	// Output and OutputEncrypted are the same for what the handler left.
	OutputEncrypted bool            `json:"output_encrypted,omitempty"`
	Output          json.RawMessage `json:"output,omitempty"`
}

// ScheduleResult answers POST /v1/schedule. Action is nil if the outcome is stale, or a series has no next occurrence.
type ScheduleResult struct {
	Outcome  action.Outcome `json:"outcome"`
	Action   *Action        `json:"action"`
	Replaced []Action       `json:"replaced"`
	// Spared has the waiting actions that a replace has left, as they were due by its stamp or were issued after it.
	Spared []Action `json:"spared"`
	// Actions has the steps of a sequence, of which Action is the first.
	Actions []Action `json:"actions,omitempty"`
	// Series is nil for a single action.
	Series *Series `json:"series,omitempty"`
	// Handled says whether any process handles the kind. It is nil if that is not known, and in a batch.
	Handled *bool `json:"handled,omitempty"`
	// Next is set if the action will not run when it is due.
	Next *Next `json:"next,omitempty"`
}

// BatchResult answers POST /v1/schedule/batch, with a result at the index of each item.
type BatchResult struct {
	Results []ItemResult `json:"results"`
}

// ItemResult has either a result or an error. Look at Error first.
type ItemResult struct {
	*ScheduleResult
	Error *Problem `json:"error,omitempty"`
}

// CancelResult answers POST /v1/cancel.
type CancelResult struct {
	Outcome action.Outcome `json:"outcome"`
	Actions []Result       `json:"actions"`
	// Spared has the key's waiting actions that the cancel did not cover.
	Spared []Action `json:"spared"`
	// SeriesEnded says that the cancel covers the key's series.
	SeriesEnded bool `json:"series_ended"`
	// WillRun says that something that the cancel was about has run, is running or may yet run.
	WillRun bool `json:"will_run"`
}

// Result answers POST /v1/reschedule, /v1/update, /v1/retry and /v1/compensate.
// Action is nil if the outcome is not_found.
type Result struct {
	Outcome action.Outcome `json:"outcome"`
	Action  *Action        `json:"action"`
	// Next is set if the action will not run when it is due.
	Next *Next `json:"next,omitempty"`
}

// PauseResult answers POST /v1/pause and /v1/resume.
type PauseResult struct {
	Kind   string `json:"kind"`
	Paused bool   `json:"paused"`
	// These are set only if the request had a key, and Outcome also for a tenant. Series is nil if the key has none.
	Key     string         `json:"key,omitempty"`
	Outcome action.Outcome `json:"outcome,omitempty"`
	Series  *Series        `json:"series,omitempty"`
	// Actions has the single actions that the outcome is about, each with its new fire time.
	Actions []Action `json:"actions,omitzero"`
	// Next is set after a resume, if something else still stands in the way.
	Next *Next `json:"next,omitempty"`
}

// CleaningPauseResult answers POST /v1/cleaning/pause. Until is zero unless it is Paused.
type CleaningPauseResult struct {
	Paused bool      `json:"paused"`
	Until  time.Time `json:"until,omitzero"`
}

// Status answers GET /healthz, with "ok", and POST /v1/repair, with "repairing".
type Status struct {
	Status string `json:"status"`
}

// Timeline answers GET /v1/timeline?kind=&key=. The lists are oldest first.
type Timeline struct {
	Actions []Action `json:"actions"`
	Events  []Event  `json:"events"`
	// Series is nil if the key has none.
	Series *Series `json:"series"`
	// Skips has the instants at which no occurrence is to run. Some may have passed.
	Skips []time.Time `json:"skips"`
	// Coming, MoreOverdue and StraySkips are the series' outlook, as the rules give it.
	Coming      []ComingTime `json:"coming,omitempty"`
	MoreOverdue int          `json:"more_overdue,omitempty"`
	StraySkips  []time.Time  `json:"stray_skips,omitempty"`
	// Records is set only if the query has raw=true.
	Records []RawRecord `json:"records,omitempty"`
	// Paused and Handled are about the kind. Handled is nil if it is not known.
	Paused  bool  `json:"paused"`
	Handled *bool `json:"handled,omitempty"`
}

// RawRecord is a record of the log as it is stored. Its document follows the stored format, and is no part of the API.
type RawRecord struct {
	Shard    int             `json:"shard"`
	Seq      uint64          `json:"seq"`
	Document json.RawMessage `json:"document"`
	// DataBytes is the size of the payload or the progress that is stored beside the document.
	DataBytes int `json:"data_bytes"`
}

// Event is one fact in a key's history. ActionID is empty on those of the whole key, or of its series.
type Event struct {
	Type     action.EventType `json:"type"`
	ActionID string           `json:"action_id"`
	At       time.Time        `json:"at"`

	IssuedAt    time.Time      `json:"issued_at,omitzero"`
	DueAt       time.Time      `json:"due_at,omitzero"`
	NextAt      time.Time      `json:"next_at,omitzero"`
	Mode        action.Mode    `json:"mode,omitempty"`
	Grace       Duration       `json:"grace,omitempty"`
	StartWithin Duration       `json:"start_within,omitempty"`
	Attempt     int            `json:"attempt,omitempty"`
	Reason      string         `json:"reason,omitempty"`
	Error       string         `json:"error,omitempty"`
	Outcome     action.Outcome `json:"outcome,omitempty"`
	Force       bool           `json:"force,omitempty"`
	Seal        bool           `json:"seal,omitempty"`
	Undo        bool           `json:"undo,omitempty"`

	For         Duration  `json:"for,omitempty"`
	PausedUntil time.Time `json:"paused_until,omitzero"`

	GiveUpAfter Duration    `json:"give_up_after,omitempty"`
	MaxWait     Duration    `json:"max_wait,omitempty"`
	Window      string      `json:"window,omitempty"`
	WindowZone  string      `json:"tz,omitempty"`
	AskedAt     time.Time   `json:"asked_at,omitzero"`
	Item        string      `json:"item,omitempty"`
	MaxItems    int         `json:"max_items,omitempty"`
	SeriesID    string      `json:"series_id,omitempty"`
	Recurrence  *Recurrence `json:"recurrence,omitempty"`
	Through     time.Time   `json:"through,omitzero"`
	Count       int         `json:"count,omitempty"`
	Tenant      string      `json:"tenant,omitempty"`
	Tags        action.Tags `json:"tags,omitzero"`

	Priority action.Priority `json:"priority,omitzero"`
	Step     int             `json:"step,omitempty"`
	Steps    int             `json:"steps,omitempty"`
}

// StreamEvent is the data of one unnamed server-sent event of GET /v1/events?kind=&key=&cursor=.
// Each has an id. Sent back as Last-Event-ID or cursor, it resumes after that event.
// Without one the stream begins now, and with cursor=start at the oldest event.
// The stream also has comments, and ids without data: skip the first and keep the second.
type StreamEvent struct {
	Kind string `json:"kind"`
	Key  string `json:"key"`
	Event
	// State is the action's state after the command that caused the event.
	State action.State `json:"state,omitempty"`
}

// Page answers GET /v1/actions?kind=&state=&tag=&tenant=&key_prefix=&due_from=&due_to=&error=&limit=&cursor=.
// The state may be repeated, or have several values between commas.
// NextCursor is empty on the last page. An earlier one may be short, or even empty.
type Page struct {
	Actions    []Action `json:"actions"`
	NextCursor string   `json:"next_cursor"`
	// CatchingUp says that the index lags behind the log, so that the page may lack recent changes.
	CatchingUp bool `json:"catching_up,omitempty"`
	// Series is set on the first page of a time range. MoreSeries says that it may lack some.
	Series     []DueSeries `json:"series,omitempty"`
	MoreSeries bool        `json:"more_series,omitempty"`
}

// DueSeries is an active series, with its first occurrence in a range that is not yet an action.
type DueSeries struct {
	Kind  string    `json:"kind"`
	Key   string    `json:"key"`
	DueAt time.Time `json:"due_at"`
}

// ProblemCode tells programs the cause of a [Problem].
type ProblemCode string

// The causes of a problem.
const (
	CodeInvalid          ProblemCode = "invalid"
	CodeTooLarge         ProblemCode = "too_large"
	CodeTimeout          ProblemCode = "timeout"
	CodeUnauthorized     ProblemCode = "unauthorized"
	CodeForbidden        ProblemCode = "forbidden"
	CodeNoRoute          ProblemCode = "no_route"
	CodeNotFound         ProblemCode = "not_found"
	CodeMethodNotAllowed ProblemCode = "method_not_allowed"
	CodeUnavailable      ProblemCode = "unavailable"
	CodeUnknownOutcome   ProblemCode = "unknown_outcome"
	CodeStorageFull      ProblemCode = "storage_full"
	CodeInternal         ProblemCode = "internal"
)

// Problem is the body of every error, as in RFC 9457.
type Problem struct {
	Type   string      `json:"type"`
	Title  string      `json:"title"`
	Status int         `json:"status"`
	Detail string      `json:"detail"`
	Code   ProblemCode `json:"code"`
	// Field names the input at fault, if there is one.
	Field string `json:"field,omitempty"`
	// ID and IssuedAt come with unknown_outcome. Repeating a schedule or cancel with them is safe.
	ID       string    `json:"id,omitempty"`
	IssuedAt time.Time `json:"issued_at,omitzero"`
}

func (p *Problem) Error() string { return p.Detail }

// DeniedPrefix begins the detail of a 403 that a token's roles or kinds caused, and not the request's host or origin.
const DeniedPrefix = "the token "
