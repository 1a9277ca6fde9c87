package sqltx

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"go.opentelemetry.io/otel/propagation"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/rules"
	"github.com/unless/unless/internal/seam"
	"github.com/unless/unless/scheduler"
)

// Operation says which command a row holds.
type Operation string

const (
	// OperationSchedule is a row of [Kind.Schedule].
	OperationSchedule Operation = "schedule"
	// OperationCancel is a row of [Kind.Cancel].
	OperationCancel Operation = "cancel"
	// OperationErase is a row of [Kind.Erase].
	OperationErase Operation = "erase"
)

// command is a schedule, a cancel or an erase in which nothing is left to the relay's clock
// or defaults. Its JSON is a row's command column, which keeps nanoseconds and NUL.
type command struct {
	Kind    string `json:"-"`
	Key     string `json:"-"`
	Payload []byte `json:"-"`

	Operation   Operation     `json:"operation"`
	ID          string        `json:"id,omitempty"`
	IssuedAt    time.Time     `json:"issued_at"`
	DueAt       time.Time     `json:"due_at,omitzero"`
	Mode        action.Mode   `json:"mode,omitempty"`
	Grace       time.Duration `json:"grace,omitempty"`
	StartWithin time.Duration `json:"start_within,omitempty"`
	Force       bool          `json:"force,omitempty"`
	Seal        bool          `json:"seal,omitempty"`
	Reason      string        `json:"reason,omitempty"`
	TraceParent string        `json:"traceparent,omitempty"`
	TraceState  string        `json:"tracestate,omitempty"`
}

// decode reads the command column, and fails if no broker could ever take the command.
func (c *command) decode(column []byte) error {
	if err := json.Unmarshal(column, c); err != nil {
		return fmt.Errorf("the command does not decode: %w", err)
	}
	switch {
	case c.Operation != OperationSchedule && c.Operation != OperationCancel && c.Operation != OperationErase:
		return rules.Refuse("operation", "must be schedule, cancel or erase, not %.32q", c.Operation)
	case c.Operation == OperationErase && c.IssuedAt.IsZero():
		return rules.Refuse("issued_at", "is missing, so the erase is not safe to repeat")
	case len(c.Payload) > 0 && !json.Valid(c.Payload):
		return rules.Refuse("payload", "is not valid JSON")
	}
	// A limit that depends on the clock may yet be met, so it is not held against the row here.
	now := c.IssuedAt
	if c.DueAt.After(now) {
		now = c.DueAt
	}
	return rules.Validate(c.Kind, c.Key, c.asAction(), now)
}

func (c *command) format() int {
	if c.Operation == OperationErase {
		return eraseFormat
	}
	return format
}

func (c *command) asAction() rules.Command {
	if c.Operation == OperationErase {
		return rules.Erase{IssuedAt: c.IssuedAt}
	}
	if c.Operation == OperationCancel {
		return rules.Cancel{ID: c.ID, IssuedAt: c.IssuedAt, Force: c.Force, Seal: c.Seal, Reason: c.Reason}
	}
	return rules.Schedule{
		ID: c.ID, IssuedAt: c.IssuedAt, When: rules.At(c.DueAt),
		Mode: c.Mode, Grace: c.Grace, StartWithin: c.StartWithin, Payload: c.Payload,
	}
}

// give sends the command, as part of the trace that wrote it.
func (c *command) give(ctx context.Context, s *scheduler.Scheduler) (action.Outcome, error) {
	kind, err := scheduler.Define[json.RawMessage](s, c.Kind)
	if err != nil {
		return "", err
	}
	ctx = propagation.TraceContext{}.Extract(ctx, propagation.MapCarrier{"traceparent": c.TraceParent, "tracestate": c.TraceState})
	if c.Operation == OperationSchedule {
		result, err := kind.Schedule(ctx, c.Key, c.Payload, scheduler.At(c.DueAt), scheduler.ID(c.ID), scheduler.IssuedAt(c.IssuedAt),
			scheduler.Mode(c.Mode), scheduler.Grace(c.Grace), scheduler.StartWithin(c.StartWithin))
		return result.Outcome, err
	}
	if c.Operation == OperationErase {
		result, err := kind.Erase(seam.WithEraseStamp(ctx, c.IssuedAt), c.Key)
		return result.Outcome, err
	}
	options := []scheduler.CancelOption{scheduler.IssuedAt(c.IssuedAt), scheduler.Reason(c.Reason)}
	if c.ID != "" {
		options = append(options, scheduler.ID(c.ID))
	}
	if c.Force {
		options = append(options, scheduler.Force())
	}
	if c.Seal {
		options = append(options, scheduler.Seal())
	}
	result, err := kind.Cancel(ctx, c.Key, options...)
	return result.Outcome, err
}

// defeats reports whether c, once it arrives, cancels what the schedule made.
func (c *command) defeats(schedule *command) bool {
	// The rules are asked at a time when neither is ahead of the clock, and nothing is stale or missed.
	now := c.IssuedAt
	if schedule.IssuedAt.After(now) {
		now = schedule.IssuedAt
	}
	const forever = 1<<63 - 1
	patient := *schedule
	patient.StartWithin = 0
	timeline := rules.Timeline{Kind: c.Kind, Key: c.Key}
	for _, next := range [...]*command{&patient, c} {
		decision, err := rules.Decide(timeline, next.asAction(), now, forever)
		if err != nil {
			return false
		}
		timeline = decision.Timeline
	}
	made, _ := timeline.Action(schedule.ID)
	return made.State == action.StateCancelled
}
