package eventlog

import (
	"context"
	"errors"

	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/loss"
)

// expectDamaged has a draft expect the timeline's last record, if that is damaged, and reports whether it is. The broker
// denies such a record to a reader, but holds it against a writer, so the key could otherwise never take a command again.
func (s *Store) expectDamaged(ctx context.Context, d *draft, conflict error) bool {
	seq := retry.LastSequence(conflict)
	if !d.afterAbsent || seq == 0 || d.write.expect != 0 {
		return false
	}
	if last, err := s.lastMessage(ctx, d.at); err != nil || last != nil {
		return false
	}
	if err := s.losses.CheckGap(ctx, d.at.number, seq, seq); err != nil && !errors.Is(err, loss.ErrHeld) {
		return false
	}
	known, _ := s.losses.Accepted(ctx, d.at.number, seq) // After an error the command is tried again.
	if known {
		d.write.expect = seq
	}
	return known
}
