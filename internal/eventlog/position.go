package eventlog

import (
	"context"
	"errors"
	"fmt"
)

// ErrAheadOfLog says that a reader has seen records which the log does not have.
// The log was restored from a backup, or lost its end in a power cut.
var ErrAheadOfLog = errors.New("unless: the checkpoint is ahead of the log")

// Position is how far a shard has been read. Its zero value is the start.
type Position struct {
	Seq uint64
	// Op, if set, is that of the record at Seq. It tells that record from a
	// later one with the same sequence, in a log that has lost its end.
	Op string
	// Unread names the stretches before Seq that were cut before the reader got to them.
	Unread string
}

// Position returns the place just after the record.
func (r Record) Position() Position { return Position{Seq: r.Seq, Op: r.Op, Unread: r.Unread} }

// AskEnd returns the last sequence that a shard has given out, or [ErrAheadOfLog] if seen is no place in it.
// On a cluster the answer may be that of a deposed leader.
func (s *Store) AskEnd(ctx context.Context, shard int, seen Position) (uint64, error) {
	info, err := s.ns.LogInfo(ctx, shard)
	if err != nil {
		return 0, fmt.Errorf("unless: find the end of shard %d: %w", shard, err)
	}
	end := info.State.LastSeq
	if seen.Seq > end {
		return 0, fmt.Errorf("%w: it is at %d, and shard %d ends at %d", ErrAheadOfLog, seen.Seq, shard, end)
	}
	if seen.Seq == 0 || seen.Op == "" {
		return end, nil
	}
	record, err := s.ReadInShard(ctx, shard, seen.Seq)
	if record.Seq != 0 && record.Op != seen.Op {
		err = fmt.Errorf("%w: shard %d has another record at %d", ErrAheadOfLog, shard, seen.Seq)
	}
	return end, err
}
