package wire

import (
	"encoding/json"
	"time"
)

// The waits of /v1/await. Some gateways end a silent request after 29 s, and many proxies after a minute.
const (
	DefaultAwait = 25 * time.Second
	MaxAwait     = 55 * time.Second
)

// AwaitResult answers /v1/await.
type AwaitResult struct {
	Done bool `json:"done"`
	// Action is nil if it is not on record yet.
	Action *Action `json:"action"`
	// Output is nil if the handler left none, or for one of the reasons below.
	Output          json.RawMessage `json:"output"`
	OutputWithheld  bool            `json:"output_withheld,omitempty"`
	OutputEncrypted bool            `json:"output_encrypted,omitempty"`
}
