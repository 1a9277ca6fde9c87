package eventstore

import (
	"errors"

	"github.com/unless/unless/internal/history"
)

// GapError says that the retention removed records of a shard before a reader got to them.
// The reader will never get the events in them, but for those of actions that are still remembered.
type GapError struct {
	// Shard is the shard, and First and Last are the sequences of the first and the last record that was removed.
	Shard       int
	First, Last uint64
	// Next is the position after the gap, from which [Store.Tail] goes on with what is left.
	Next Position
}

// Error names the records.
func (e *GapError) Error() string {
	return (&history.GapError{Shard: e.Shard, First: e.First, Last: e.Last}).Error()
}

func publicError(err error) error {
	gap, ok := errors.AsType[*history.GapError](err)
	if !ok {
		return err
	}
	return &GapError{Shard: gap.Shard, First: gap.First, Last: gap.Last, Next: Position(gap.Next)}
}
