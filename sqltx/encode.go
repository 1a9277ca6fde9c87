package sqltx

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/command"
	"github.com/unless/unless/internal/rules"
	"github.com/unless/unless/internal/wire"
)

// envelope has the fields of a row's command that the body of its route does not have.
type envelope struct {
	Operation   command.Operation `json:"operation"`
	TraceParent string            `json:"traceparent,omitempty"`
	TraceState  string            `json:"tracestate,omitempty"`
	Baggage     string            `json:"baggage,omitempty"`

	// KeepBaggage says that the writer has baggage turned on, so that the relay need not.
	KeepBaggage bool `json:"keep_baggage,omitempty"`
	// ReasonEncoded says that the writer's codec has made the reason.
	ReasonEncoded bool `json:"reason_encoded,omitempty"`
	// ZoneOfAt is the zone of a series' first time. A Go time has one, and JSON would keep only its offset.
	ZoneOfAt string `json:"zone_of_at,omitempty"`
	// StepPayloads has the payloads of a sequence's steps: see [stepPayloads].
	StepPayloads [][]byte `json:"step_payloads,omitempty"`
	// KindGiveUp says that a sequence's give_up_after is its kind's default, so each step still gives up for the next.
	KindGiveUp bool `json:"kind_give_up,omitempty"`
}

// encode returns the command column of a command that has been fixed.
func encode(c *command.Command) (string, error) {
	extras := envelope{
		Operation: c.Operation, TraceParent: c.TraceParent, TraceState: c.TraceState,
		Baggage: c.Baggage, KeepBaggage: c.Baggage != "", ReasonEncoded: c.ReasonEncoded, ZoneOfAt: c.ZoneOfFrom,
		StepPayloads: stepPayloads(c), KindGiveUp: c.When.IsSequence() && !c.OwnGiveUp,
	}
	fields := map[string]json.RawMessage{}
	for _, part := range []any{extras, requestOf(c)} {
		object, err := json.Marshal(part)
		if err == nil {
			err = json.Unmarshal(object, &fields)
		}
		if err != nil {
			return "", err
		}
	}
	// The kind and the key have columns of their own.
	maps.DeleteFunc(fields, func(name string, value json.RawMessage) bool {
		return (name == "kind" || name == "key") && bytes.Equal(value, []byte(`""`))
	})
	column, err := json.Marshal(fields)
	return string(column), err
}

// requestOf returns the body of the command's route. Only that of a cancel-all or an erase-all has a kind.
func requestOf(c *command.Command) any {
	switch c.Operation {
	case command.Cancel:
		return wire.CancelRequest{
			ID: c.ID, Tenant: c.Tenant, IssuedAt: c.IssuedAt, Force: c.Force, Seal: c.Seal, Reason: c.Reason,
			Item: c.Item,
		}
	case command.Skip:
		return wire.SkipRequest{Tenant: c.Tenant, At: c.DueAt, IssuedAt: c.IssuedAt}
	case command.Pause:
		return wire.PauseRequest{Tenant: c.Tenant, IssuedAt: c.IssuedAt, For: (*wire.Duration)(c.For)}
	case command.Resume:
		return wire.ResumeRequest{Tenant: c.Tenant, IssuedAt: c.IssuedAt}
	case command.Erase:
		return wire.EraseRequest{Tenant: c.Tenant, IssuedAt: c.IssuedAt}
	case command.CancelAll:
		return wire.CancelAllRequest{
			Tag: selectorOf(c).Tag, Tenant: c.Tenant, Kind: c.Kind,
			IssuedAt: c.IssuedAt, Force: c.Force, Reason: c.Reason,
		}
	case command.EraseAll:
		return wire.EraseAllRequest{Tag: selectorOf(c).Tag, Tenant: c.Tenant, Kind: c.Kind, IssuedAt: c.IssuedAt}
	default:
		return scheduleRequestOf(c)
	}
}

// scheduleRequestOf gives even the terms that are zero, so that a relay adds no default of its own.
func scheduleRequestOf(c *command.Command) wire.ScheduleRequest {
	request := wire.ScheduleRequest{
		ID: c.ID, IssuedAt: c.IssuedAt, At: c.DueAt, Mode: c.Mode, Tenant: c.Tenant, Tags: c.Tags.View(),
		Grace:       new(wire.Duration(c.Grace)),
		StartWithin: new(wire.Duration(c.StartWithin)),
		GiveUpAfter: new(wire.Duration(c.GiveUpAfter)),
		MaxWait:     new(wire.Duration(c.MaxWait)),
		Window:      &c.Window,
		TimeZone:    c.WindowZone,
		Priority:    new(c.Priority),
	}
	if c.Mode == action.ModeDigest {
		request.Item, request.MaxItems = c.Item, new(cmp.Or(c.MaxItems, rules.DefaultMaxItems))
	}
	if c.When.IsSequence() {
		request.At, request.Sequence = time.Time{}, stepTimes(c)
	}
	if series := c.Recurrence; series != nil {
		request.Cron, request.Every = series.Cron, wire.Interval{Duration: series.Every, Months: series.Months}
		request.At, request.Until, request.TimeZone = series.From, series.Until, series.TimeZone
		request.CatchUp, request.Jitter = series.CatchUp, new(wire.Duration(series.Jitter))
		request.RRule = series.RRule
		if series.Count != 0 {
			request.Count = &series.Count
		}
	}
	return request
}
