package projections

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/eventstore"
)

const checkpointFormat = 1

// ErrAheadOfLog says that a model holds records which the log does not have: the log was
// restored from a backup, or lost its end in a power cut. Empty the model and rebuild it.
var ErrAheadOfLog = eventstore.ErrAheadOfLog

// Checkpoint says how far a [Projection] has come. It is opaque text, of about
// 80 bytes for each shard. The empty checkpoint is the start of the log.
type Checkpoint string

// place is how far one shard has been read.
type place struct {
	Seq uint64 `json:"seq,omitempty"`
	Op  string `json:"op,omitempty"`
	// At is a time before which no later record was written.
	At time.Time `json:"at,omitzero"`
}

func placeAfter(record eventstore.Record) place {
	return place{Seq: record.Seq, Op: record.Op, At: record.At}
}

func (p place) position() eventstore.Position { return eventstore.Position{Seq: p.Seq, Op: p.Op} }

type storedCheckpoint struct {
	Format    int     `json:"v"`
	Namespace string  `json:"namespace"`
	Shards    []place `json:"shards"`
}

func formatCheckpoint(store *eventstore.Store, places []place) (Checkpoint, error) {
	text, err := json.Marshal(storedCheckpoint{Format: checkpointFormat, Namespace: store.Space().Name, Shards: places})
	return Checkpoint(text), err
}

func (c Checkpoint) places(store *eventstore.Store) ([]place, error) {
	if c == "" {
		return make([]place, store.Shards()), nil
	}
	var stored storedCheckpoint
	switch err := json.Unmarshal([]byte(c), &stored); {
	case err != nil || stored.Format != checkpointFormat:
		return nil, invalid("checkpoint", "is damaged, or of a newer format: %.40q", c)
	case stored.Namespace != store.Space().Name:
		return nil, invalid("checkpoint", "is of namespace %.64q, not %q", stored.Namespace, store.Space().Name)
	case len(stored.Shards) != store.Shards():
		return nil, fmt.Errorf("%w: it is of a log with %d shards, not %d", ErrAheadOfLog, len(stored.Shards), store.Shards())
	}
	return stored.Shards, nil
}

func invalid(field, format string, args ...any) error {
	return &action.InputError{Field: field, Problem: fmt.Sprintf(format, args...)}
}
