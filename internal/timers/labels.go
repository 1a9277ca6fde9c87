package timers

import (
	"context"
	"fmt"

	"github.com/unless/unless/internal/labels/index"
)

// writeLabels adds a batch to the index, and has the operations that came before its schedules applied to them.
// Both come before the checkpoint passes those records, so a crash repeats them and never leaves them out.
func (s *timerStore) writeLabels(ctx context.Context, batch index.Batch) (err error) {
	if batch.Size == 0 {
		return nil
	}
	if s.labelState, err = s.Labels.Write(ctx, s.sender, s.shard, s.labelState, batch); err != nil {
		return err
	}
	if s.held {
		return nil // The checkpoint says so, and the shard is read again from the start when it is released.
	}
	if err := s.ApplyOperations(ctx, s.shard, batch.Stamped); err != nil {
		return fmt.Errorf("apply operations to late schedules: %w", err)
	}
	return nil
}
