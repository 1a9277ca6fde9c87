package history

import (
	"context"
	"fmt"
	"math"

	"github.com/unless/unless/internal/eventlog"
)

// GapError says that the retention removed records of a shard before a reader got to them.
type GapError struct {
	Shard int
	// First and Last are the sequences of the first and the last record that was removed.
	First, Last uint64
	// Next is the position after the gap.
	Next eventlog.Position
}

func (e *GapError) Error() string {
	return fmt.Sprintf("the retention removed records %d to %d of shard %d before they were read", e.First, e.Last, e.Shard)
}

// GapAfter returns the gap that a tail from this position would meet at once, or nil.
func GapAfter(ctx context.Context, log *eventlog.Store, shard int, after eventlog.Position) (*GapError, error) {
	_, gap, err := passCut(ctx, log, shard, after, math.MaxUint64)
	return gap, err
}

// Start returns the position before a shard's oldest record. Unlike the zero
// position, it stays where it is, so that a later cut shows as a gap.
func Start(ctx context.Context, log *eventlog.Store, shard int) (eventlog.Position, error) {
	start, _, err := passCut(ctx, log, shard, eventlog.Position{}, math.MaxUint64)
	return start, err
}

// passCut moves a position past what has been removed, short of next, and notes in it that this was never read.
// Only a cut makes a gap. An erase also removes records, but leaves its own further on.
func passCut(
	ctx context.Context, log *eventlog.Store, shard int, after eventlog.Position, next uint64,
) (eventlog.Position, *GapError, error) {
	unread, err := parseUnread(after.Unread)
	if err != nil {
		return after, nil, err
	}
	head, end, err := log.Head(ctx, shard)
	first, head := after.Seq+1, min(head, next)
	if err != nil || head <= first {
		return after, nil, err
	}
	floor, err := log.ReadersFloor(ctx, shard)
	if err != nil {
		return after, nil, err
	}
	unread.add(first, head-1, end)
	moved := eventlog.Position{Seq: head - 1, Unread: unread.text}
	if floor <= first {
		return moved, nil, nil
	}
	return moved, &GapError{Shard: shard, First: first, Last: head - 1, Next: moved}, nil
}
