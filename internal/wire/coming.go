package wire

import (
	"time"

	"github.com/unless/unless/internal/rules"
)

// ComingTime is an occurrence that has not started. [rules.ComingTime] explains the fields.
type ComingTime struct {
	DueAt     time.Time `json:"due_at"`
	ActionID  string    `json:"action_id,omitempty"`
	MovedFrom time.Time `json:"moved_from,omitzero"`
	Skipped   bool      `json:"skipped,omitempty"`
	Overdue   bool      `json:"overdue,omitempty"`
}

// ShowComingTime gives an occurrence with its times in UTC.
func ShowComingTime(coming rules.ComingTime) ComingTime {
	coming.DueAt, coming.MovedFrom = coming.DueAt.UTC(), coming.MovedFrom.UTC()
	return ComingTime(coming)
}
