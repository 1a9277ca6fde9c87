package wire

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/command"
	"github.com/unless/unless/internal/input"
	"github.com/unless/unless/internal/rules"
)

const (
	// DefaultWait is what "wait": true means.
	DefaultWait = 30 * time.Second
	MaxWait     = time.Minute
)

// Wait is how long a request waits for its operation to be done. It is written as a duration, and also read from true or false.
type Wait time.Duration

// MarshalText implements [encoding.TextMarshaler].
func (w Wait) MarshalText() ([]byte, error) { return Duration(w).MarshalText() }

// UnmarshalJSON implements [json.Unmarshaler].
func (w *Wait) UnmarshalJSON(data []byte) error {
	switch string(data) {
	case "true":
		*w = Wait(DefaultWait)
	case "false", "null":
		*w = 0
	default:
		var d Duration
		if json.Unmarshal(data, &d) != nil || d < 0 || time.Duration(d) > MaxWait {
			return fmt.Errorf(`must be true, false or a duration from "0s" to "60s", not %.40s`, data)
		}
		*w = Wait(d)
	}
	return nil
}

// CancelAllRequest is the body of POST /v1/cancel/all. It needs one of Tag and Tenant.
type CancelAllRequest struct {
	Tag      string    `json:"tag,omitempty"`
	Tenant   string    `json:"tenant,omitempty"`
	Kind     string    `json:"kind,omitempty"`
	IssuedAt time.Time `json:"issued_at,omitzero"`
	Wait     Wait      `json:"wait,omitempty"`
	Force    bool      `json:"force,omitempty"`
	Reason   string    `json:"reason,omitempty"`
}

// EraseAllRequest is the body of POST /v1/erase/all. It needs one of Tag and Tenant.
type EraseAllRequest struct {
	Tag      string    `json:"tag,omitempty"`
	Tenant   string    `json:"tenant,omitempty"`
	Kind     string    `json:"kind,omitempty"`
	IssuedAt time.Time `json:"issued_at,omitzero"`
	Wait     Wait      `json:"wait,omitempty"`
}

// Operation answers POST /v1/cancel/all, POST /v1/erase/all and GET /v1/operation?id=.
type Operation struct {
	ID   string `json:"id"`
	Done bool   `json:"done"`
	// Outcomes counts the answers so far.
	Outcomes map[action.Outcome]int `json:"outcomes"`
	// IssuedAt is the stamp. The same request with it names the same operation.
	IssuedAt time.Time `json:"issued_at"`
}

// Command returns what the request asks for.
func (r CancelAllRequest) Command() command.Command {
	c := selecting(command.CancelAll, r.Tag, r.Tenant)
	c.Kind, c.IssuedAt, c.Force, c.Reason = r.Kind, r.IssuedAt, r.Force, r.Reason
	return c
}

// Command returns what the request asks for.
func (r EraseAllRequest) Command() command.Command {
	c := selecting(command.EraseAll, r.Tag, r.Tenant)
	c.Kind, c.IssuedAt = r.Kind, r.IssuedAt
	return c
}

func selecting(operation command.Operation, tag, tenant string) command.Command {
	c := command.Command{Operation: operation, Terms: rules.Terms{Tenant: tenant}}
	if tag != "" {
		c.Tags, c.Invalid = rules.NewTags(tag), input.ValidateLabel("tag", tag)
	}
	return c
}
