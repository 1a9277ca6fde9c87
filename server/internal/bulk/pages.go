package bulk

import (
	"context"

	"github.com/unless/unless/action"
	"github.com/unless/unless/server/internal/index"
)

// pages reads a list of the index that is in the order of keys, and holds one page of it.
type pages[Row any] struct {
	read   func(ctx context.Context, cursor string) (rows []Row, next string, err error)
	keyOf  func(Row) string
	rows   []Row
	cursor string
	ended  bool
}

func (r *Run) actionPages() *pages[index.Listed] {
	filter := r.scope.filter
	return &pages[index.Listed]{
		ended: len(filter.States) == 0,
		keyOf: func(listed index.Listed) string { return listed.Key },
		read: func(ctx context.Context, cursor string) ([]index.Listed, string, error) {
			filter.Cursor = cursor
			page, err := r.config.Index.List(ctx, filter)
			return page.Actions, page.Cursor, err
		},
	}
}

func (r *Run) seriesPages() *pages[action.Series] {
	f := r.scope.filter
	filter := index.SeriesFilter{Kind: f.Kind, Within: f.Within, Labels: f.Labels, KeyPrefix: f.KeyPrefix, Limit: f.Limit}
	return &pages[action.Series]{
		ended: !r.scope.endsSeries,
		keyOf: func(series action.Series) string { return series.Key },
		read: func(ctx context.Context, cursor string) ([]action.Series, string, error) {
			filter.Cursor = cursor
			page, err := r.config.Index.ListSeries(ctx, filter)
			return page.Series, page.Cursor, err
		},
	}
}

// fill reads until there is a row, or the list has ended.
func (p *pages[Row]) fill(ctx context.Context) (err error) {
	for len(p.rows) == 0 && !p.ended {
		if p.rows, p.cursor, err = p.read(ctx, p.cursor); err != nil {
			return err
		}
		p.ended = p.cursor == ""
	}
	return nil
}

// headKey has the key of the next row, or nothing at the end. It follows a fill.
func (p *pages[Row]) headKey() []string {
	if len(p.rows) == 0 {
		return nil
	}
	return []string{p.keyOf(p.rows[0])}
}

// takeKey takes the next rows, as long as they have the key.
func (p *pages[Row]) takeKey(ctx context.Context, key string) (taken []Row, err error) {
	for {
		if err := p.fill(ctx); err != nil {
			return nil, err
		}
		if len(p.rows) == 0 || p.keyOf(p.rows[0]) != key {
			return taken, nil
		}
		taken = append(taken, p.rows[0])
		p.rows = p.rows[1:]
	}
}
