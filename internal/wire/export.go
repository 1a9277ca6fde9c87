package wire

import (
	"bytes"
	"encoding/json"
	"fmt"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/command"
	"github.com/unless/unless/internal/input"
	"github.com/unless/unless/internal/rules"
)

const (
	// ExportContentType is that of GET /v1/export. An empty line in it only keeps the connection alive.
	ExportContentType = "application/jsonl"
	// ExportFormat is raised when an older import would get a file wrong.
	ExportFormat = 1
	// MaxExportLineBytes is far more than a payload and the other fields take.
	MaxExportLineBytes = 1 << 20
)

// LineType says what a line of an export is.
type LineType string

// The first line is a LineHeader. The last is a LineEnd, or a LineError if the export has failed.
const (
	LineHeader  LineType = "unless_export"
	LineAction  LineType = "action"
	LineSeries  LineType = "series"
	LineLeftOut LineType = "left_out"
	LineEnd     LineType = "end"
	LineError   LineType = "error"
)

// ExportHeader is the first line of an export.
type ExportHeader struct {
	Type        LineType  `json:"type"`
	Format      int       `json:"format"`
	ExportedAt  time.Time `json:"exported_at"`
	PausedKinds []string  `json:"paused_kinds,omitempty"`
}

// LeftOut is a line that names something which the export does not have.
type LeftOut struct {
	Type   LineType       `json:"type"`
	Kind   string         `json:"kind,omitempty"`
	Key    string         `json:"key,omitempty"`
	ID     string         `json:"id,omitempty"`
	Reason rules.Omission `json:"reason"`
}

// ExportEnd is the last line of an export. Rows counts the actions and series, and Detail is the error.
type ExportEnd struct {
	Type   LineType `json:"type"`
	Rows   int      `json:"rows"`
	Detail string   `json:"detail,omitempty"`
}

// Pending is a line of an export with an action or a series. [rules.Import] explains the fields that a schedule lacks.
type Pending struct {
	Type LineType `json:"type"`
	Kind string   `json:"kind"`
	Key  string   `json:"key"`
	ID   string   `json:"id"`
	// DueAt is a series' next fire time, if that occurrence has no line of its own.
	DueAt         time.Time   `json:"due_at,omitzero"`
	IssuedAt      time.Time   `json:"issued_at"`
	FirstIssuedAt time.Time   `json:"first_issued_at,omitzero"`
	Grace         Duration    `json:"grace,omitzero"`
	StartWithin   Duration    `json:"start_within,omitzero"`
	GiveUpAfter   Duration    `json:"give_up_after,omitzero"`
	MaxWait       Duration    `json:"max_wait,omitzero"`
	Window        string      `json:"window,omitempty"`
	Tenant        string      `json:"tenant,omitempty"`
	Tags          action.Tags `json:"tags,omitzero"`

	Priority action.Priority `json:"priority,omitzero"`

	Paused bool `json:"paused,omitempty"`

	Mode       action.Mode `json:"mode,omitempty"`
	SeriesID   string      `json:"series_id,omitempty"`
	FirstDueAt time.Time   `json:"first_due_at,omitzero"`
	NextAt     time.Time   `json:"next_at,omitzero"`
	Attempt    int         `json:"attempt,omitempty"`
	Running    bool        `json:"running,omitempty"`

	Items    []PendingItem `json:"items,omitempty"`
	MaxItems int           `json:"max_items,omitempty"`
	Full     bool          `json:"full,omitempty"`

	// These are a [rules.Stoppage]. DueAt is the fire time without it.
	PausedFor   Duration  `json:"paused_for,omitzero"`
	PausedSince time.Time `json:"paused_since,omitzero"`
	PausedUntil time.Time `json:"paused_until,omitzero"`

	Step       int       `json:"step,omitempty"`
	Steps      int       `json:"steps,omitempty"`
	Plan       string    `json:"plan,omitempty"`
	OwnGiveUp  bool      `json:"own_give_up,omitempty"`
	NextStepAt time.Time `json:"next_step_at,omitzero"`

	Cron        string         `json:"cron,omitempty"`
	RRule       string         `json:"rrule,omitempty"`
	Every       Interval       `json:"every,omitzero"`
	TimeZone    string         `json:"tz,omitempty"`
	From        time.Time      `json:"from,omitzero"`
	Until       time.Time      `json:"until,omitzero"`
	Count       int            `json:"count,omitempty"`
	CountFrom   time.Time      `json:"count_from,omitzero"`
	CatchUp     action.CatchUp `json:"catch_up,omitempty"`
	Jitter      Duration       `json:"jitter,omitzero"`
	Through     time.Time      `json:"through,omitzero"`
	Made        int            `json:"made,omitempty"`
	Fired       time.Time      `json:"fired,omitzero"`
	Taken       time.Time      `json:"taken,omitzero"`
	CancelledAt time.Time      `json:"cancelled_at,omitzero"`
	Skips       []time.Time    `json:"skips,omitempty"`
	Strays      []time.Time    `json:"strays,omitempty"`

	TraceParent string          `json:"traceparent,omitempty"`
	TraceState  string          `json:"tracestate,omitempty"`
	Baggage     string          `json:"baggage,omitempty"`
	Payload     json.RawMessage `json:"payload,omitempty"`
}

// ImportRequest is the body of POST /v1/import. Each item is a [Pending], left unread so that it can fail on its own.
// Write it with [Marshal], which keeps the items byte for byte.
type ImportRequest struct {
	ExportedAt time.Time         `json:"exported_at"`
	Backfill   bool              `json:"backfill,omitempty"`
	Items      []json.RawMessage `json:"items"`
}

// ImportResult answers POST /v1/import, with a result for each item.
type ImportResult struct {
	Results []ImportOutcome `json:"results"`
}

// ImportOutcome has one of its fields.
type ImportOutcome struct {
	Outcome action.Outcome `json:"outcome,omitempty"`
	Error   *Problem       `json:"error,omitempty"`
}

// PendingOf returns the line of a schedule from [rules.Timeline.Export].
func PendingOf(kind, key string, s rules.Schedule) Pending {
	im := s.Import
	p := Pending{
		Type: LineAction, Kind: kind, Key: key, ID: s.ID, IssuedAt: s.IssuedAt, FirstIssuedAt: im.FirstIssuedAt,
		Grace: Duration(s.Grace), StartWithin: Duration(s.StartWithin), GiveUpAfter: Duration(s.GiveUpAfter),
		MaxWait: Duration(s.MaxWait), Tenant: s.Tenant, Tags: s.Tags.View(), Paused: im.Paused,
		Priority:    s.Priority,
		TraceParent: s.TraceParent, TraceState: s.TraceState, Baggage: s.Baggage, Payload: s.Payload,
	}
	if !s.When.Repeats() {
		p.DueAt, p.FirstDueAt, p.NextAt = s.When.From(s.IssuedAt), im.FirstDueAt, im.NextAt
		p.Mode, p.SeriesID = s.Mode, im.SeriesID
		p.Window, p.TimeZone = s.Window, s.WindowZone
		p.Attempt, p.Running = im.Attempt, im.Running
		p.Items, p.MaxItems, p.Full = pendingItems(im.Items), s.MaxItems, im.Full
		if stop := im.Stoppage; stop != nil {
			p.PausedFor, p.PausedSince, p.PausedUntil = Duration(stop.Delay), stop.Since, stop.Until
		}
		if step := im.Step; step != nil {
			p.Step, p.Steps, p.Plan = step.Number, step.Of, step.Plan
			p.OwnGiveUp, p.NextStepAt = step.OwnGiveUp, im.NextStepAt
		}
		return p
	}
	r, _ := s.When.Recurrence()
	p.Type, p.DueAt = LineSeries, im.NextDueAt
	p.Cron, p.Every, p.TimeZone = r.Cron, Interval{Duration: r.Every, Months: r.Months}, r.TimeZone
	p.From, p.Until, p.CatchUp, p.Jitter = r.From, r.Until, r.CatchUp, Duration(r.Jitter)
	p.RRule, p.Count, p.CountFrom = r.RRule, r.Count, im.CountFrom
	p.Through, p.Made, p.Fired, p.Taken = im.Through, im.Made, im.Fired, im.Taken
	p.CancelledAt, p.Skips, p.Strays = im.CancelledAt, im.Skips, im.Strays
	return p
}

// Command returns the schedule that makes the action or series again.
func (p Pending) Command(exportedAt time.Time, backfill bool) command.Command {
	im := &rules.Import{Backfill: backfill, Paused: p.Paused}
	im.ExportedAt, im.FirstIssuedAt = exportedAt.UTC(), p.FirstIssuedAt.UTC()
	c := command.Command{
		Operation: command.Schedule, Kind: p.Kind, Key: p.Key, ID: p.ID, HasID: true, IssuedAt: p.IssuedAt, Stamped: true,
		Mode: p.Mode, Payload: p.Payload, TraceParent: p.TraceParent, TraceState: p.TraceState, Baggage: p.Baggage,
		Terms: rules.Terms{
			Tenant:      p.Tenant,
			Tags:        rules.StoredTags(p.Tags),
			Priority:    p.Priority,
			Grace:       time.Duration(p.Grace),
			StartWithin: time.Duration(p.StartWithin),
			GiveUpAfter: time.Duration(p.GiveUpAfter),
			MaxWait:     time.Duration(p.MaxWait),
			Window:      p.Window,
		},
		Import: im,
	}
	switch {
	case p.Type == LineSeries:
		c.Recurrence = &rules.Recurrence{
			Cron: p.Cron, Every: p.Every.Duration, Months: p.Every.Months, TimeZone: p.TimeZone,
			From: p.From.UTC(), Until: p.Until.UTC(), CatchUp: p.CatchUp, Jitter: time.Duration(p.Jitter),
			RRule: p.RRule, Count: p.Count,
		}
		im.CountFrom = p.CountFrom.UTC()
		im.Through, im.Made, im.Fired, im.Taken = p.Through.UTC(), p.Made, p.Fired.UTC(), p.Taken.UTC()
		im.NextDueAt, im.CancelledAt = p.DueAt.UTC(), p.CancelledAt.UTC()
		im.Skips, im.Strays = inUTC(p.Skips), inUTC(p.Strays)
	case p.Type != LineAction:
		c.Invalid = input.Refuse("type", "must be action or series, not %.32q", p.Type)
	case p.Cron != "" || p.RRule != "" || p.Every != (Interval{}):
		c.Invalid = input.Refuse("type", "must be series for a line with cron, rrule or every")
	case p.DueAt.IsZero():
		c.Invalid = input.Refuse("due_at", "is missing")
	default:
		c.DueAt = p.DueAt
		c.WindowZone = p.TimeZone
		im.SeriesID, im.Attempt = p.SeriesID, p.Attempt
		im.Items, im.Full, c.MaxItems = importedItems(p.Items), p.Full, p.MaxItems
		im.Step, im.NextStepAt = p.membership(), p.NextStepAt.UTC()
		im.FirstDueAt, im.NextAt = p.FirstDueAt.UTC(), p.NextAt.UTC()
		stop := rules.Stoppage{Delay: time.Duration(p.PausedFor), Since: p.PausedSince.UTC(), Until: p.PausedUntil.UTC()}
		if stop != (rules.Stoppage{}) {
			im.Stoppage = &stop
		}
	}
	return c
}

func inUTC(times []time.Time) (converted []time.Time) {
	for _, at := range times {
		converted = append(converted, at.UTC())
	}
	return converted
}

// marshal gives one line. A payload is changed only if it has line breaks, and then loses only its white space.
func (p Pending) marshal() ([]byte, error) {
	type plain Pending
	payload := p.Payload
	p.Payload = nil
	if bytes.ContainsAny(payload, "\r\n") {
		var compact bytes.Buffer
		if err := json.Compact(&compact, payload); err != nil {
			return nil, fmt.Errorf("payload is not valid JSON: %w", err)
		}
		payload = compact.Bytes()
	}
	return marshalWithPayload(plain(p), payload)
}

func (r ImportRequest) marshal() ([]byte, error) {
	out, err := Marshal(struct {
		ImportRequest
		Items hidden `json:"items,omitempty"`
	}{ImportRequest: r})
	if err != nil {
		return nil, err
	}
	out = append(out[:len(out)-1], `,"items":`...)
	out, err = appendList(out, r.Items, json.RawMessage.MarshalJSON)
	return append(out, '}'), err
}
