package wire

import "time"

// AdvanceRequest is the body of POST /v1/test/advance. It has either By or To.
type AdvanceRequest struct {
	By *Duration `json:"by,omitempty"`
	To *string   `json:"to,omitempty"`
	// Workers has the kinds for which a worker has been started, however long its first claim takes to come.
	Workers []string `json:"workers,omitempty"`
	// Patience is how long, in real time, the server may be busy at one moment of fake time.
	Patience *Duration `json:"patience,omitempty"`
}

// AdvanceResult answers POST /v1/test/advance.
type AdvanceResult struct {
	Now time.Time `json:"now"`
	// Failures has the first failed attempts since the last such answer.
	Failures []FailedAttempt `json:"failures"`
	// Unclaimed has the kinds whose due actions were left waiting, as no worker pulled them.
	Unclaimed []string `json:"unclaimed"`
}

// FailedAttempt is an attempt that ended with an error.
type FailedAttempt struct {
	Kind    string    `json:"kind"`
	Key     string    `json:"key"`
	Attempt int       `json:"attempt"`
	At      time.Time `json:"at"`
	Error   string    `json:"error"`
}

// ResetRequest is the body of POST /v1/test/reset.
type ResetRequest struct {
	Start *string `json:"start,omitempty"`
}

// ResetResult answers POST /v1/test/reset.
type ResetResult struct {
	Now time.Time `json:"now"`
}
