package wire

import (
	"crypto/sha256"
	"encoding/hex"
	"time"

	"github.com/unless/unless/action"
)

// MaxLookupKeys bounds a lookup, so that the longest keys fit in its body.
const MaxLookupKeys = 100

// LookupRequest is the body of POST /v1/lookup.
type LookupRequest struct {
	Kind string   `json:"kind"`
	Keys []string `json:"keys"`
}

// LookupResult answers POST /v1/lookup, with a summary at the index of each key.
type LookupResult struct {
	Keys []KeySummary `json:"keys"`
}

// KeySummary is what a key remembers, without its history and payloads.
type KeySummary struct {
	Actions []ActionSummary `json:"actions"`
	// CancelledAt is the latest stamp of the remembered cancels that have no id. It is zero if there is none.
	CancelledAt time.Time `json:"cancelled_at,omitzero"`
}

// ActionSummary is the part of an [Action] that tells whether a schedule would change it.
type ActionSummary struct {
	ID       string       `json:"id"`
	State    action.State `json:"state"`
	Version  int64        `json:"version"`
	IssuedAt time.Time    `json:"issued_at"`
	DueAt    time.Time    `json:"due_at"`
	AskedAt  time.Time    `json:"asked_at,omitzero"`
	SeriesID string       `json:"series_id,omitempty"`
	Tenant   string       `json:"tenant,omitempty"`
	Tags     action.Tags  `json:"tags,omitzero"`

	Priority action.Priority `json:"priority,omitzero"`
	// PayloadSHA256 is set on a waiting action, unless the server cannot decode its payload.
	PayloadSHA256 string `json:"payload_sha256,omitempty"`
}

// PayloadSHA256 returns a payload's hash in hexadecimal. No payload counts as null, which is all that an update can give.
func PayloadSHA256(payload []byte) string {
	if len(payload) == 0 {
		payload = []byte("null")
	}
	sum := sha256.Sum256(payload)
	return hex.EncodeToString(sum[:])
}
