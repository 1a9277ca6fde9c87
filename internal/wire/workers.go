package wire

import (
	"encoding/json"
	"time"
)

// The limits of a worker's requests. A heartbeat may have [MaxBatchItems] tokens.
const (
	MaxClaimJobs  = 256
	MaxWorkerWait = time.Minute
	// MaxHeartbeatBytes allows for tokens whose keys and ids are as long as they can be.
	MaxHeartbeatBytes = 8 << 20
)

// ClaimRequest is the body of POST /v1/claim.
type ClaimRequest struct {
	Kind string   `json:"kind"`
	Max  *int     `json:"max,omitempty"`
	Wait Duration `json:"wait,omitempty"`
}

// ClaimResult answers POST /v1/claim.
type ClaimResult struct {
	Jobs []Job `json:"jobs"`
}

// Job is an attempt that a worker has claimed. Its trace context and baggage are those of the schedule.
type Job struct {
	Token       string          `json:"token"`
	Action      Action          `json:"action"`
	Payload     json.RawMessage `json:"payload"`
	LeaseUntil  time.Time       `json:"lease_until"`
	TraceParent string          `json:"traceparent,omitempty"`
	TraceState  string          `json:"tracestate,omitempty"`
	Baggage     string          `json:"baggage,omitempty"`
}

// HeartbeatRequest is the body of POST /v1/heartbeat.
type HeartbeatRequest struct {
	Tokens []string `json:"tokens"`
	Wait   Duration `json:"wait,omitempty"`
}

// HeartbeatResult answers POST /v1/heartbeat, in the order of the request's tokens.
type HeartbeatResult struct {
	Jobs []JobStatus `json:"jobs"`
}

// JobStatus says whether a job is "running", is to "stop", or is "lost". One that is lost has no lease.
type JobStatus struct {
	Token      string    `json:"token"`
	Status     string    `json:"status"`
	LeaseUntil time.Time `json:"lease_until,omitzero"`
}

// FinishRequest is the body of POST /v1/finish. Output is for a success, and After and Busy are for a snooze.
type FinishRequest struct {
	Token  string          `json:"token"`
	Result string          `json:"result"`
	Error  string          `json:"error,omitempty"`
	After  *Duration       `json:"after,omitempty"`
	Busy   string          `json:"busy,omitempty"`
	Output json.RawMessage `json:"output,omitempty"`
}

// The outcomes of a finish.
const (
	FinishRecorded = "recorded"
	FinishLost     = "lost"
)

// FinishResult answers POST /v1/finish. Action is nil if the job is lost.
type FinishResult struct {
	Outcome string  `json:"outcome"`
	Action  *Action `json:"action"`
}

// TimeResult answers GET /v1/time. Now always has six decimal places.
type TimeResult struct {
	Now string `json:"now"`
	// On a fake clock, Stamp rises with each reading while Now stands still. Both may go back when Resets changes.
	Fake   bool   `json:"fake,omitempty"`
	Stamp  string `json:"stamp,omitempty"`
	Resets int    `json:"resets,omitempty"`
}

func (r ClaimResult) marshal() ([]byte, error) {
	out, err := appendList([]byte(`{"jobs":`), r.Jobs, Job.marshal)
	return append(out, '}'), err
}

func (j Job) marshal() ([]byte, error) {
	if len(j.Payload) == 0 {
		j.Payload = json.RawMessage("null")
	}
	// The outer field hides the job's own, and is left out.
	return marshalWithPayload(struct {
		Job
		Payload json.RawMessage `json:"payload,omitempty"`
	}{Job: j}, j.Payload)
}
