package timers

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/unless/unless/internal/health"
	"github.com/unless/unless/internal/timers/hint"
)

// reportPage tells of a page in TIMERS that cannot be read. Each audit renews the report of one that stays.
func (s *timerStore) reportPage(ctx context.Context, seq uint64, why error) {
	cause := health.DamagedRecord
	if errors.Is(why, hint.ErrNewerFormat) {
		cause = health.NewerFormat
	}
	s.ns.Health.ReportFor(ctx, 2*auditEvery, cause, "timers of shard "+strconv.Itoa(s.shard), fmt.Errorf("sequence %d of TIMERS: %w", seq, why))
}

// rebuildAfterDamage ends the run with no checkpoint, so that the next one finds the page's hints in the log.
func (s *timerStore) rebuildAfterDamage(ctx context.Context, seq uint64, why error) error {
	s.reportPage(ctx, seq, fmt.Errorf("%w, so the timers are rebuilt from the log", why))
	if err := s.writeCheckpoint(ctx, checkpoint{}); err != nil {
		return err
	}
	return errOvertaken
}
