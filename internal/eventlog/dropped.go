package eventlog

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/health"
	"github.com/unless/unless/internal/rules"
)

// droppedLasts is how long dropped occurrences count as trouble. It is long enough for an alert to fire.
const droppedLasts = 10 * time.Minute

// reportDropped tells the operator if a record that has just been stored drops occurrences of a series that is to run all.
func (s *Store) reportDropped(ctx context.Context, r *Record) {
	i := slices.IndexFunc(r.Events, func(e rules.Event) bool {
		return e.Type == action.OccurrencesLeftOut && e.Reason == rules.ReasonTooManyOverdue
	})
	if i < 0 {
		return
	}
	dropped := &r.Events[i]
	s.ns.Health.ReportFor(ctx, droppedLasts, health.DroppedOccurrences, ShardPart(r.Shard), fmt.Errorf(
		"the series of kind %s and key %q was too far behind, so its occurrences from %s to %s will not run",
		r.Timeline.Kind, r.Timeline.Key, dropped.DueAt.Format(time.RFC3339), dropped.Through.Format(time.RFC3339)))
}
