package wire

import (
	"encoding/json"
	"time"

	"github.com/unless/unless/action"
)

// SubscriptionEvent is the data of a CloudEvent that a subscription sends. Like a [StreamEvent], it has no payload.
type SubscriptionEvent struct {
	Kind  string `json:"kind"`
	Key   string `json:"key"`
	Event Event  `json:"event"`
	// Action is the event's action after the whole command. It is nil if the event
	// is about no action, or if the key forgot the action at once.
	Action *Action `json:"action"`
	// Output comes with TaskCompleted, if the handler left one. Encrypted is set in its place if it cannot be decoded.
	Output    json.RawMessage `json:"output,omitempty"`
	Encrypted bool            `json:"encrypted,omitempty"`
}

// SubscriptionStats says how far a subscription is behind, whichever processes do its work.
type SubscriptionStats struct {
	Name string `json:"name"`
	// Unread counts the log's records from each shard's oldest unsent event on, whether or not they have chosen events.
	Unread uint64 `json:"unread"`
	// Lag is the age of the oldest of those records.
	Lag Duration `json:"lag"`
	// Failing is the oldest event whose last try failed, or nil.
	Failing *FailingEvent `json:"failing,omitempty"`
	// GapAt is when the subscription last found that the retention had removed records which it had not passed.
	GapAt time.Time `json:"gap_at,omitzero"`
}

// FailingEvent is an event that a subscription's target has not taken.
type FailingEvent struct {
	ID   string           `json:"id"`
	Kind string           `json:"kind"`
	Type action.EventType `json:"type"`
	At   time.Time        `json:"at"`
	// Tries counts those of the process that is trying now.
	Tries int    `json:"tries"`
	Error string `json:"error"`
}
