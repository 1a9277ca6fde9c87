package eventlog

import (
	"context"
	"fmt"

	"github.com/unless/unless/internal/rules"
)

// maxSearched bounds the records that one call of [Store.FindSeries] looks at.
const maxSearched = 100_000

// Cursor is a place in a walk through all shards. Its zero value is the start.
type Cursor struct {
	Shard int
	Seq   uint64
}

// String gives what [Store.ParseCursor] reads.
func (c Cursor) String() string { return fmt.Sprintf("%d-%d", c.Shard, c.Seq) }

// ParseCursor takes the empty text for the start.
func (s *Store) ParseCursor(text string) (c Cursor, err error) {
	if text == "" {
		return c, nil
	}
	if _, err := fmt.Sscanf(text, "%d-%d", &c.Shard, &c.Seq); err != nil || c.Shard < 0 || c.Shard >= len(s.shards) || c.String() != text {
		return c, rules.Refuse("cursor", "is not one that an earlier page gave")
	}
	return c, nil
}

// FindSeries calls each with the last record of every timeline that has a series, until it returns false. It returns where
// to go on, or nil at the end. A series is found at the record that holds its payload, so one that is carried may be found twice.
func (s *Store) FindSeries(ctx context.Context, kind string, from Cursor, each func(last Record) (more bool)) (*Cursor, error) {
	searched, more := 0, true
	for at := from; at.Shard < len(s.shards); at = (Cursor{Shard: at.Shard + 1}) {
		err := s.Scan(ctx, at.Shard, max(at.Seq, 1), func(record Record, unreadable error) (bool, error) {
			at.Seq, searched = record.Seq+1, searched+1
			if unreadable != nil {
				return false, unreadable
			}
			if t := record.Timeline; t.Series != nil && t.Series.PayloadSeq == record.Seq && (kind == "" || t.Kind == kind) {
				last, err := s.Last(ctx, t.Kind, t.Key)
				if err != nil {
					return false, err
				}
				if last.Timeline.Pointers(t.Series.ID).Payload == record.Seq {
					more = each(last)
				}
			}
			more = more && searched < maxSearched
			return more, nil
		})
		if err != nil || !more {
			return &at, err
		}
	}
	return nil, nil
}
