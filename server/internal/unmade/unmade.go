// Package unmade finds the occurrences in a range of fire times that are not yet actions.
// A series makes only its next occurrence, so the index's list of actions lacks the others.
package unmade

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/unless/unless/action"
	"github.com/unless/unless/eventstore"
	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/server/internal/index"
)

const (
	// A page looks at pageSeries series, and reads the log for readsAtOnce of them at a time.
	pageSeries  = 250
	readsAtOnce = 32
)

// Occurrence is the first of its series that is in the range and not yet an action.
type Occurrence struct {
	Kind, Key string
	// DueAt is zero if the series could not be read, so that it may have one.
	DueAt time.Time
}

// Search is a filter of actions, as of a time.
type Search struct {
	Index  *index.Index
	Store  *eventstore.Store
	Filter index.Filter
	Now    time.Time
}

// Page goes on from a cursor, in the order of keys. It may be empty and yet not the last, which has no next.
// It finds nothing unless the filter has a range and admits waiting actions.
func (s Search) Page(ctx context.Context, cursor string) (found []Occurrence, next string, err error) {
	f := s.Filter
	admitsWaiting := f.Error == "" && (len(f.States) == 0 || slices.Contains(f.States, action.StateWaiting))
	if !admitsWaiting || f.DueFrom == nil && f.DueTo == nil {
		return nil, "", nil
	}
	page, err := s.Index.ListSeries(ctx, index.SeriesFilter{
		Kind: f.Kind, Within: f.Within, Labels: f.Labels, KeyPrefix: f.KeyPrefix,
		State: action.SeriesStateActive, Limit: pageSeries, Cursor: cursor,
	})
	if err != nil {
		return nil, "", err
	}
	firsts := make([]*Occurrence, len(page.Series))
	var group errgroup.Group
	group.SetLimit(readsAtOnce)
	for i, series := range page.Series {
		group.Go(func() error {
			// One series that cannot be read must not hide the others.
			if due, err := s.first(ctx, series); err != nil || !due.IsZero() {
				firsts[i] = &Occurrence{Kind: series.Kind, Key: series.Key, DueAt: due}
			}
			return ctx.Err()
		})
	}
	if err := group.Wait(); err != nil {
		return nil, "", err
	}
	for _, first := range firsts {
		if first != nil {
			found = append(found, *first)
		}
	}
	return found, page.Cursor, nil
}

// first reads the log, since the index has no skips.
func (s Search) first(ctx context.Context, series action.Series) (time.Time, error) {
	last, err := s.Store.Last(ctx, series.Kind, series.Key)
	if err != nil || last.Series.ID == "" {
		return time.Time{}, err
	}
	var from time.Time
	if s.Filter.DueFrom != nil {
		from = *s.Filter.DueFrom
	}
	due, err := eventlog.RecordOf(last).Timeline.FirstUnmade(from, s.Now)
	if err != nil || s.Filter.DueTo != nil && due.After(*s.Filter.DueTo) {
		return time.Time{}, err
	}
	return due, nil
}
