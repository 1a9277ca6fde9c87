package scheduler

import (
	"cmp"
	"context"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/engine"
	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/input"
)

const (
	defaultPageSize = 100
	maxPageSize     = 1000
)

// SeriesQuery chooses a page of [Scheduler.ListSeries]. Its zero value is the first page of all series.
type SeriesQuery struct {
	// Kind limits the list to one kind. Empty means all kinds.
	Kind string
	// Limit is the size of a page: 100 by default, and up to 1,000.
	Limit int
	// Cursor is the NextCursor of the previous page, or empty for the first.
	Cursor string
}

// SeriesPage is a part of a list of series.
type SeriesPage struct {
	// Series may be short, or even empty, on a page that is not the last.
	Series []action.Series
	// NextCursor is empty on the last page.
	NextCursor string
}

// ListSeries lists the series that are on record, ended ones included. It needs only the broker. A series that
// exists from the first page to the last is not missed, but one whose record is moved meanwhile may be listed twice.
func (s *Scheduler) ListSeries(ctx context.Context, query SeriesQuery) (page SeriesPage, err error) {
	ctx, cancel := engine.WithDeadline(ctx)
	defer cancel()
	finder := s.engine().Finder
	from, err := finder.ParseCursor(query.Cursor)
	if err = cmp.Or(err, checkPage(query.Kind, query.Limit)); err != nil {
		return page, err
	}
	next, err := finder.Series(ctx, query.Kind, from, func(last eventlog.Record) bool {
		page.Series = append(page.Series, last.Timeline.SeriesView())
		return len(page.Series) < cmp.Or(query.Limit, defaultPageSize)
	})
	if err != nil {
		return SeriesPage{}, describe("list the series", err)
	}
	if next != nil {
		page.NextCursor = next.String()
	}
	return page, nil
}

func checkPage(kind string, limit int) error {
	if limit < 0 || limit > maxPageSize {
		return input.Refuse("limit", "must be 1 to %d, not %d", maxPageSize, limit)
	}
	if kind == "" {
		return nil
	}
	return input.ValidateName("kind", kind)
}
