package labels

import (
	"context"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/labels/index"
	"github.com/unless/unless/internal/rules"
)

const (
	// maxSearched bounds the records that one page of a list looks at, and searchBatch those that it reads together.
	maxSearched = 20_000
	searchBatch = 128
	readsAtOnce = 32
)

// Finder lists what has a label. It is safe for concurrent use.
type Finder struct {
	log   *eventlog.Store
	index *index.Index
}

// NewFinder returns the finder of a log.
func NewFinder(log *eventlog.Store, x *index.Index) *Finder { return &Finder{log: log, index: x} }

// Series calls each with the last record of every timeline that has a series, until it returns false. It returns where
// to go on, or nil at the end. A series is found at the record that holds its payload, so one that is carried may be
// found twice.
func (f *Finder) Series(ctx context.Context, kind string, from Cursor, each func(last eventlog.Record) (more bool)) (*Cursor, error) {
	return f.search(ctx, rules.SeriesLabel, kind, from, func(found index.Found, last eventlog.Record) (*Cursor, error) {
		series := last.Timeline.Series
		if series == nil || series.PayloadSeq != found.Seq {
			return nil, nil
		}
		if !each(last) {
			return &Cursor{Cursor: found.After}, nil
		}
		return nil, nil
	})
}

// Actions is [Finder.Series] for the remembered actions that have a label. It does not count the action for which each
// returns false: the cursor leads to it again.
func (f *Finder) Actions(
	ctx context.Context, label rules.Label, kind string, from Cursor,
	each func(last eventlog.Record, a action.Action) (taken bool, err error),
) (*Cursor, error) {
	return f.search(ctx, label, kind, from, func(found index.Found, last eventlog.Record) (*Cursor, error) {
		// The occurrences of a series share one payload, so a page may end among the actions of one record.
		at := Cursor{Cursor: found.After}
		at.Seq--
		if at.Shard == from.Shard && at.Seq == from.Seq {
			at.id = from.id
		}
		actions := last.Timeline.Actions()
		slices.SortFunc(actions, func(a, b action.Action) int { return strings.Compare(a.ID, b.ID) })
		for _, a := range actions {
			if a.ID <= at.id || last.Timeline.Pointers(a.ID).Payload != found.Seq || !label.In(a.Tenant, a.Tags) {
				continue
			}
			if taken, err := each(last, a); !taken || err != nil {
				return &at, err
			}
			at.id = a.ID
		}
		return nil, nil
	})
}

// search calls each for a label's records, with what their timelines now remember, until it returns where to go on.
// It returns nil at the end.
func (f *Finder) search(
	ctx context.Context, label rules.Label, kind string, from Cursor,
	each func(found index.Found, last eventlog.Record) (*Cursor, error),
) (*Cursor, error) {
	w := walk{Query: index.Query{Label: label, Kind: kind, From: from.Cursor, Limit: searchBatch}}
	for range maxSearched / searchBatch {
		batch, more, err := f.walkOn(ctx, &w)
		if err != nil {
			return nil, err
		}
		lasts, err := f.readLasts(ctx, batch)
		if err != nil {
			return nil, err
		}
		for i, found := range batch {
			if next, err := each(found, lasts[i]); next != nil || err != nil {
				return next, err
			}
		}
		if !more {
			return nil, nil
		}
	}
	return &Cursor{Cursor: w.From}, nil
}

// readLasts returns the last record of each one's timeline, without what has outlived the retention.
func (f *Finder) readLasts(ctx context.Context, batch []index.Found) ([]eventlog.Record, error) {
	lasts := make([]eventlog.Record, len(batch))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(readsAtOnce)
	for i, found := range batch {
		group.Go(func() error {
			last, err := f.log.Read(ctx, f.log.Named(found.After.Shard, found.Name), found.Seq)
			last.Timeline = last.Timeline.AsOf(f.log.Now(), f.log.Horizon())
			lasts[i] = last
			return err
		})
	}
	return lasts, group.Wait()
}
