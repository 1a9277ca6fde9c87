package bulk

import (
	"context"
	"slices"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/wire"
	"github.com/unless/unless/server/internal/unmade"
)

// reportUnmade counts as left each series with an occurrence in the range that no command can reach yet.
func (r *Run) reportUnmade(ctx context.Context) error {
	if !slices.Contains(r.scope.filter.States, action.StateWaiting) {
		return nil
	}
	search := unmade.Search{
		Index: r.config.Index, Store: r.config.Scheduler.Store(), Filter: r.scope.filter, Now: r.engine.Now(),
	}
	for cursor := ""; ; {
		reading, cancel := context.WithTimeout(ctx, r.config.ReadTimeout)
		found, next, err := search.Page(reading, cursor)
		cancel()
		r.tally.expect(len(found))
		for _, first := range found {
			r.tally.add(target{Kind: first.Kind, Key: first.Key}.seriesResult(wire.LeftSeriesGoesOn))
		}
		if err != nil || next == "" {
			return err
		}
		cursor = next
	}
}
