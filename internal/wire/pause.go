package wire

import (
	"time"

	"github.com/unless/unless/internal/command"
	"github.com/unless/unless/internal/input"
	"github.com/unless/unless/internal/rules"
)

// PauseRequest is a pause as an event rule or a row of an outbox gives it. Those may be given twice, and the pause of
// a kind or a series is not safe to repeat. So it is only about a key's countdown.
type PauseRequest struct {
	Kind     string    `json:"kind"`
	Key      string    `json:"key"`
	Tenant   string    `json:"tenant,omitempty"`
	IssuedAt time.Time `json:"issued_at,omitzero"`
	For      *Duration `json:"for"`
}

// ResumeRequest is to a resume what [PauseRequest] is to a pause.
type ResumeRequest struct {
	Kind     string    `json:"kind"`
	Key      string    `json:"key"`
	Tenant   string    `json:"tenant,omitempty"`
	IssuedAt time.Time `json:"issued_at,omitzero"`
}

// Command returns what the request asks for.
func (r PauseRequest) Command() command.Command {
	return command.Command{
		Operation: command.Pause, Kind: r.Kind, Key: r.Key, Terms: rules.Terms{Tenant: r.Tenant},
		IssuedAt: r.IssuedAt, PauseOf: rules.OfCountdown, For: (*time.Duration)(r.For),
	}
}

// Command returns what the request asks for.
func (r ResumeRequest) Command() command.Command {
	return command.Command{
		Operation: command.Resume, Kind: r.Kind, Key: r.Key, Terms: rules.Terms{Tenant: r.Tenant},
		IssuedAt: r.IssuedAt, PauseOf: rules.OfCountdown,
	}
}

// Command returns the pause or the resume that a request with a key asks for.
func (r KindRequest) Command(operation command.Operation) command.Command {
	c := command.Command{
		Operation: operation, Kind: r.Kind, Key: *r.Key, Terms: rules.Terms{Tenant: r.Tenant},
		IssuedAt: r.IssuedAt, For: (*time.Duration)(r.For),
	}
	// A stamped resume may be repeated. A series has no use for the stamp, so the repeat could end a later pause of it.
	if operation == command.Resume && !r.IssuedAt.IsZero() {
		c.PauseOf = rules.OfCountdown
	}
	if r.Series {
		c.PauseOf = rules.OfSeries
	}
	if r.Series && (r.For != nil || !r.IssuedAt.IsZero()) {
		c.Invalid = input.Refuse("series", "cannot go with for or issued_at, which are for a countdown")
	}
	return c
}
