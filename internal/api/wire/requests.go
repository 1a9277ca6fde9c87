// Package wire has the JSON of the HTTP API, which the server and the command line share.
package wire

import (
	"encoding/json"
	"time"

	"github.com/unless/unless/action"
)

// The limits of a request.
const (
	// MaxBodyBytes bounds every body but a batch's.
	MaxBodyBytes  = 512 << 10
	MaxBatchBytes = 16 << 20
	MaxBatchItems = 1000
	// MaxDepth bounds how deep a payload may nest.
	MaxDepth        = 64
	DefaultPageSize = 100
	MaxPageSize     = 1000
)

// ScheduleRequest is the body of POST /v1/schedule. It needs one of At and After.
// Write it with [Marshal], which keeps the payload byte for byte.
type ScheduleRequest struct {
	Kind        string          `json:"kind"`
	Key         string          `json:"key"`
	At          time.Time       `json:"at,omitzero"`
	After       *Duration       `json:"after,omitempty"`
	ID          string          `json:"id,omitempty"`
	IssuedAt    time.Time       `json:"issued_at,omitzero"`
	Mode        action.Mode     `json:"mode,omitempty"`
	Grace       *Duration       `json:"grace,omitempty"`
	StartWithin *Duration       `json:"start_within,omitempty"`
	Payload     json.RawMessage `json:"payload,omitempty"`
}

// BatchRequest is the body of POST /v1/schedule/batch. Write it with [Marshal].
type BatchRequest struct {
	Items []ScheduleRequest `json:"items"`
}

// CancelRequest is the body of POST /v1/cancel.
type CancelRequest struct {
	Kind     string    `json:"kind"`
	Key      string    `json:"key"`
	ID       string    `json:"id,omitempty"`
	IssuedAt time.Time `json:"issued_at,omitzero"`
	Force    bool      `json:"force,omitempty"`
	Seal     bool      `json:"seal,omitempty"`
	Reason   string    `json:"reason,omitempty"`
}

// RescheduleRequest is the body of POST /v1/reschedule. It needs one of At and After.
type RescheduleRequest struct {
	Kind  string    `json:"kind"`
	Key   string    `json:"key"`
	ID    string    `json:"id,omitempty"`
	At    time.Time `json:"at,omitzero"`
	After *Duration `json:"after,omitempty"`
}

// ActionRequest is the body of POST /v1/retry and /v1/compensate.
type ActionRequest struct {
	Kind string `json:"kind"`
	Key  string `json:"key"`
	ID   string `json:"id,omitempty"`
}

// KeyRequest is the body of POST /v1/erase.
type KeyRequest struct {
	Kind string `json:"kind"`
	Key  string `json:"key"`
}

// KindRequest is the body of POST /v1/pause and /v1/resume.
type KindRequest struct {
	Kind string `json:"kind"`
}

// CleaningPauseRequest is the body of POST /v1/cleaning/pause. A For of 0 resumes.
type CleaningPauseRequest struct {
	For Duration `json:"for"`
}

// RepairRequest is the body of POST /v1/repair, which may also have none.
type RepairRequest struct{}
