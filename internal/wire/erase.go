package wire

import (
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/command"
	"github.com/unless/unless/internal/rules"
)

// EraseRequest is the body of POST /v1/erase.
type EraseRequest struct {
	Kind     string    `json:"kind"`
	Key      string    `json:"key"`
	Tenant   string    `json:"tenant,omitempty"`
	IssuedAt time.Time `json:"issued_at,omitzero"`
}

// Command returns what the request asks for.
func (r EraseRequest) Command() command.Command {
	return command.Command{Operation: command.Erase, Kind: r.Kind, Key: r.Key, Terms: rules.Terms{Tenant: r.Tenant}, IssuedAt: r.IssuedAt}
}

// EraseResult answers POST /v1/erase.
type EraseResult struct {
	Outcome action.Outcome `json:"outcome"`
	// Action is nil unless it made the erase too late.
	Action *Action `json:"action"`
	// Spared has the live and parked actions that were issued after the erase.
	Spared []Action `json:"spared"`
}

// ErasePreview answers GET /v1/erase/preview?tag=&tenant=&kind=&issued_at=&limit=&cursor=.
// NextCursor is empty on the last page. An earlier one may be short, and a key may be on several.
type ErasePreview struct {
	Keys       []ErasedKey `json:"keys"`
	NextCursor string      `json:"next_cursor"`
}

// ErasedKey is a key whose history an erase-all would remove.
type ErasedKey struct {
	Kind string `json:"kind"`
	Key  string `json:"key"`
	// Erased has the actions that would go, and Series the series if that would.
	Erased []Action `json:"erased"`
	Series *Series  `json:"series,omitempty"`
	// Spared has the live and parked actions that would stay.
	Spared []Action `json:"spared"`
}
