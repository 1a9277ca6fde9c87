package eventlog

import (
	"context"
	"errors"
	"fmt"
)

// SkippedError says that a position was reached by skipping records of a newer format, and that the first of them is no longer
// unreadable, as after an upgrade. The reader has yet to get them. It wraps [ErrAheadOfLog], because the remedy is the same: to
// read the log again.
type SkippedError struct {
	// Before is the position before the first such record, for a reader that can bear repeats.
	Before Position
	shard  int
}

func (e *SkippedError) Error() string {
	return fmt.Sprintf("unless: an older release skipped records of shard %d from sequence %d on, so the log must be read again",
		e.shard, e.Before.Seq+1)
}

func (e *SkippedError) Unwrap() error { return ErrAheadOfLog }

// checkSkipped returns a [SkippedError] unless the reader would only skip the same records again.
func (s *Store) checkSkipped(ctx context.Context, shard int, seen Position) error {
	u, err := parseUnread(seen.Unread)
	if err != nil || u.skippedFrom == 0 {
		return err
	}
	switch _, err := s.recordAt(ctx, shard, u.newer); {
	case errors.Is(err, ErrNewerFormat):
		s.ReportUnreadable(ctx, err)
		return nil
	case err != nil && !errors.Is(err, ErrDamaged):
		return err
	}
	return &SkippedError{shard: shard, Before: u.beforeSkipped()}
}
