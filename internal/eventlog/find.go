package eventlog

import (
	"context"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/input"
	"github.com/unless/unless/internal/labels/index"
	"github.com/unless/unless/internal/rules"
)

const (
	// maxSearched bounds the records that one page of a list looks at, and searchBatch those that it reads together.
	maxSearched, searchBatch = 20_000, 128
	searchesAtOnce           = 32
)

// walk is a way through a label's records in all shards. The limit of its query is that of each batch.
type walk struct {
	index.Query
	// ends has the last record to look at in each shard. The first batch sets it.
	ends []uint64
	// together looks in all shards at once at the start. Most labels have few records, and a slow broker then holds the walk up only once.
	together bool
}

// shardBatch is what one shard has for a query, and the end up to which that was looked for.
type shardBatch struct {
	found []index.Found
	end   uint64
}

// lookUp goes on from the floor if a cut has passed the query's start. The cut may have carried what lay ahead
// to beyond the end, and its old entries may be gone. So only a lookup that no cut has passed counts.
func (s *Store) lookUp(ctx context.Context, q index.Query) (*shardBatch, error) {
	var found []index.Found
	// Most logs have been cut, so a lookup from the very start would be in vain.
	for look := q.From.Seq > 0; ; look = true {
		var err error
		if look {
			if found, err = s.labels.Lookup(ctx, q); err != nil {
				return nil, err
			}
		}
		switch floor, err := s.ReadersFloor(ctx, q.From.Shard); {
		case err != nil:
			return nil, err
		case floor > q.From.Seq+1:
			q.From.Seq = floor - 1
			if q.End, err = s.labels.LogEnd(ctx, q.From.Shard); err != nil {
				return nil, err
			}
		case look:
			return &shardBatch{found, q.End}, nil
		}
	}
}

// lookAhead returns the first batch of each shard, or nil for those that are to be looked up in turn.
func (s *Store) lookAhead(ctx context.Context, w *walk) ([]*shardBatch, error) {
	ahead := make([]*shardBatch, len(s.shards))
	if !w.together || w.From != (rules.Cursor{}) {
		return ahead, nil
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(searchesAtOnce)
	for shard := range ahead {
		group.Go(func() (err error) {
			q := w.Query
			q.From.Shard, q.End = shard, w.ends[shard]
			ahead[shard], err = s.lookUp(ctx, q)
			return err
		})
	}
	return ahead, group.Wait()
}

// walkOn returns the next batch, and whether there may be another.
func (s *Store) walkOn(ctx context.Context, w *walk) (found []index.Found, more bool, err error) {
	if w.ends == nil {
		if w.ends, err = s.ends(ctx); err != nil {
			return nil, false, err
		}
	}
	ahead, err := s.lookAhead(ctx, w)
	if err != nil {
		return nil, false, err
	}
	for w.From.Shard < len(s.shards) && len(found) < w.Limit {
		q := w.Query
		q.End, q.Limit = w.ends[q.From.Shard], w.Limit-len(found)
		b := ahead[q.From.Shard]
		if ahead[q.From.Shard] = nil; b == nil {
			if b, err = s.lookUp(ctx, q); err != nil {
				return nil, false, err
			}
		}
		batch := b.found[:min(len(b.found), q.Limit)]
		w.ends[q.From.Shard] = b.end
		if found = append(found, batch...); len(batch) == q.Limit {
			w.From = batch[len(batch)-1].After
		} else {
			w.From = rules.Cursor{Shard: q.From.Shard + 1}
		}
	}
	return found, w.From.Shard < len(s.shards), nil
}

// Cursor is a place in a list. Its zero value is the start.
type Cursor struct {
	rules.Cursor
	// id, unless it is empty, is the last action that was listed of the record after Seq.
	id string
}

// String gives what [Store.ParseCursor] reads.
func (c Cursor) String() string {
	return fmt.Sprintf("%d-%d-%d-%d.%s", c.Shard, c.Seq, c.Epoch, c.Page, base64.RawURLEncoding.EncodeToString([]byte(c.id)))
}

// ParseCursor takes the empty text for the start.
func (s *Store) ParseCursor(text string) (c Cursor, err error) {
	if text == "" {
		return c, nil
	}
	place, encoded, _ := strings.Cut(text, ".")
	id, _ := base64.RawURLEncoding.DecodeString(encoded) // What does not decode fails the comparison below.
	c.id = string(id)
	if _, err := fmt.Sscanf(place, "%d-%d-%d-%d", &c.Shard, &c.Seq, &c.Epoch, &c.Page); err != nil || c.Shard < 0 || c.Shard >= len(s.shards) || c.String() != text {
		return c, input.Refuse("cursor", "is not one that an earlier page gave")
	}
	return c, nil
}

// search calls each for a label's records, with what their timelines now remember, until it returns where to go on. It returns nil at the end.
func (s *Store) search(ctx context.Context, label rules.Label, kind string, from Cursor, each func(f index.Found, last Record) (*Cursor, error)) (*Cursor, error) {
	w := walk{Query: index.Query{Label: label, Kind: kind, From: from.Cursor, Limit: searchBatch}}
	for range maxSearched / searchBatch {
		found, more, err := s.walkOn(ctx, &w)
		if err != nil {
			return nil, err
		}
		lasts := make([]Record, len(found))
		group, reading := errgroup.WithContext(ctx)
		group.SetLimit(searchesAtOnce)
		for i, f := range found {
			group.Go(func() (err error) {
				lasts[i], err = s.read(reading, address{s.shards[f.After.Shard], f.Name}, f.Seq)
				lasts[i].Timeline = lasts[i].Timeline.Since(s.Horizon())
				return err
			})
		}
		if err := group.Wait(); err != nil {
			return nil, err
		}
		for i, f := range found {
			if next, err := each(f, lasts[i]); next != nil || err != nil {
				return next, err
			}
		}
		if !more {
			return nil, nil
		}
	}
	return &Cursor{Cursor: w.From}, nil
}

// FindSeries calls each with the last record of every timeline that has a series, until it returns false. It returns where
// to go on, or nil at the end. A series is found at the record that holds its payload, so one that is carried may be found twice.
func (s *Store) FindSeries(ctx context.Context, kind string, from Cursor, each func(last Record) (more bool)) (*Cursor, error) {
	return s.search(ctx, rules.SeriesLabel, kind, from, func(f index.Found, last Record) (*Cursor, error) {
		if t := last.Timeline; t.Series != nil && t.Series.PayloadSeq == f.Seq && !each(last) {
			return &Cursor{Cursor: f.After}, nil
		}
		return nil, nil
	})
}

// FindActions is [Store.FindSeries] for the remembered actions that have a label. It does not count the action for which each returns
// false: the cursor leads to it again.
func (s *Store) FindActions(ctx context.Context, label rules.Label, kind string, from Cursor, each func(last Record, a action.Action) (taken bool, err error)) (*Cursor, error) {
	return s.search(ctx, label, kind, from, func(f index.Found, last Record) (*Cursor, error) {
		at := Cursor{Cursor: f.After}
		if at.Seq--; at.Shard == from.Shard && at.Seq == from.Seq {
			at.id = from.id
		}
		// The occurrences of a series share one payload, so a page may end among the actions of one record.
		actions := last.Timeline.Actions()
		slices.SortFunc(actions, func(a, b action.Action) int { return strings.Compare(a.ID, b.ID) })
		for _, a := range actions {
			if a.ID > at.id && last.Timeline.Pointers(a.ID).Payload == f.Seq && label.In(a.Tenant, a.Tags) {
				if taken, err := each(last, a); !taken || err != nil {
					return &at, err
				}
				at.id = a.ID
			}
		}
		return nil, nil
	})
}
