package projections

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/unless/unless/eventstore"
	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/input"
)

const checkpointFormat = 1

// Checkpoint says how far a [Projection] has come. It is opaque text, of about
// 80 bytes for each shard. The empty checkpoint is the start of the log.
type Checkpoint string

// place is how far one shard has been read.
type place struct {
	Seq    uint64 `json:"seq,omitempty"`
	Op     string `json:"op,omitempty"`
	Unread string `json:"unread,omitempty"`
	// At is a time before which no later record was written.
	At time.Time `json:"at,omitzero"`
}

func placeAfter(record eventstore.Record) place {
	after := placeAt(record.Position())
	after.At = record.At
	return after
}

func placeAt(p eventstore.Position) place { return place{Seq: p.Seq, Op: p.Op, Unread: p.Unread} }

func (p place) position() eventstore.Position {
	return eventstore.Position{Seq: p.Seq, Op: p.Op, Unread: p.Unread}
}

type storedCheckpoint struct {
	Format    int     `json:"v"`
	Namespace string  `json:"namespace"`
	Shards    []place `json:"shards"`
}

func formatCheckpoint(store *eventstore.Store, places []place) (Checkpoint, error) {
	text, err := json.Marshal(storedCheckpoint{Format: checkpointFormat, Namespace: eventlog.Of(store).Namespace().Name, Shards: places})
	return Checkpoint(text), err
}

func (c Checkpoint) places(store *eventstore.Store) ([]place, error) {
	if c == "" {
		return make([]place, store.Shards()), nil
	}
	var stored storedCheckpoint
	switch err := json.Unmarshal([]byte(c), &stored); {
	case err != nil || stored.Format != checkpointFormat:
		return nil, input.Refuse("checkpoint", "is damaged, or of a newer format: %.40q", c)
	case stored.Namespace != eventlog.Of(store).Namespace().Name:
		return nil, input.Refuse("checkpoint", "is of namespace %.64q, not %q", stored.Namespace, eventlog.Of(store).Namespace().Name)
	case len(stored.Shards) != store.Shards():
		return nil, fmt.Errorf("%w: it is of a log with %d shards, not %d", eventstore.ErrAheadOfLog, len(stored.Shards), store.Shards())
	}
	return stored.Shards, nil
}
