package wire

import (
	"time"

	"github.com/unless/unless/action"
)

// IngestResult answers POST /v1/ingest. It has one entry for each event, at the same index.
type IngestResult struct {
	Events []EventResult `json:"events"`
}

// EventResult says what became of a posted event.
type EventResult struct {
	ID   string `json:"id"`
	Type string `json:"type"`
	// Matched is false if no rule was for the event. Results is then empty.
	Matched bool         `json:"matched"`
	Results []RuleResult `json:"results"`
}

// RuleResult says what one rule did with an event. SetAside is the cause, if it could not use the event.
type RuleResult struct {
	Kind string `json:"kind"`
	// Do and Key are those of the rule's command, if it made one.
	Do       string         `json:"do,omitempty"`
	Key      string         `json:"key,omitempty"`
	Outcome  action.Outcome `json:"outcome,omitempty"`
	SetAside string         `json:"set_aside,omitempty"`
}

// SourceStats says how far one kind has read a source. Posted events have the source "http", and no stream.
type SourceStats struct {
	Source string `json:"source"`
	Stream string `json:"stream,omitempty"`
	Kind   string `json:"kind"`
	// Unread counts the messages that are still to be read, and Retrying the events that wait for another try.
	Unread   uint64 `json:"unread"`
	Retrying uint64 `json:"retrying"`
	// Dropped counts the messages that the stream removed unread, and SetAside the events that could not be used.
	Dropped  uint64 `json:"dropped"`
	SetAside uint64 `json:"set_aside"`
	// Problem says why the stream cannot be read, or else why a command was last refused.
	Problem string `json:"problem,omitempty"`
	// Recent has the latest events that were set aside, newest first.
	Recent []AsideEvent `json:"recent"`
}

// AsideEvent is an event that was set aside. Seq is its place in the stream, if it came from one.
type AsideEvent struct {
	At    time.Time `json:"at"`
	Seq   uint64    `json:"seq,omitempty"`
	Type  string    `json:"type"`
	ID    string    `json:"id,omitempty"`
	Cause string    `json:"cause"`
}
