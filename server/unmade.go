package server

import (
	"context"
	"slices"

	"github.com/unless/unless/internal/wire"
	"github.com/unless/unless/server/internal/index"
	"github.com/unless/unless/server/internal/unmade"
)

// A list names at most maxUnmade series, and looks for them in at most maxUnmadePages.
const (
	maxUnmade      = 50
	maxUnmadePages = 4
)

// unmadeSeries returns the series with an occurrence that the filter would find, if it were an action yet.
func (s *Server) unmadeSeries(ctx context.Context, filter index.Filter) (due []wire.DueSeries, more bool, err error) {
	search := unmade.Search{Index: s.index, Store: s.scheduler.Store(), Filter: filter, Now: s.scheduler.Now()}
	cursor := ""
	for range maxUnmadePages {
		var found []unmade.Occurrence
		if found, cursor, err = search.Page(ctx, cursor); err != nil {
			return nil, false, err
		}
		for _, first := range found {
			if first.DueAt.IsZero() {
				more = true
				continue
			}
			due = append(due, wire.DueSeries{Kind: first.Kind, Key: first.Key, DueAt: first.DueAt.UTC()})
		}
		if cursor == "" || len(due) > maxUnmade {
			break
		}
	}
	slices.SortStableFunc(due, func(a, b wire.DueSeries) int { return a.DueAt.Compare(b.DueAt) })
	return due[:min(len(due), maxUnmade)], more || cursor != "" || len(due) > maxUnmade, nil
}
