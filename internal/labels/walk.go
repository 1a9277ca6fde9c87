package labels

import (
	"context"

	"golang.org/x/sync/errgroup"

	"github.com/unless/unless/internal/labels/index"
	"github.com/unless/unless/internal/rules"
)

const lookupsAtOnce = 32

// walk is a way through a label's records in all shards. The limit of its query is that of each batch.
type walk struct {
	index.Query
	// ends has the last record to look at in each shard. The first batch sets it.
	ends []uint64
	// together looks in all shards at once at the start. Most labels have few records, and a slow broker then holds the
	// walk up only once.
	together bool
}

// shardBatch is what one shard has for a query, and the end up to which that was looked for.
type shardBatch struct {
	found []index.Found
	end   uint64
}

// walkOn returns the next batch, and whether there may be another.
func (f *Finder) walkOn(ctx context.Context, w *walk) (found []index.Found, more bool, err error) {
	if w.ends == nil {
		w.ends, err = f.ends(ctx)
		if err != nil {
			return nil, false, err
		}
	}
	ahead, err := f.lookAhead(ctx, w)
	if err != nil {
		return nil, false, err
	}
	for w.From.Shard < f.log.Shards() && len(found) < w.Limit {
		shard := w.From.Shard
		q := w.Query
		q.End = w.ends[shard]
		q.Limit = w.Limit - len(found)

		batch := ahead[shard]
		ahead[shard] = nil
		if batch == nil {
			batch, err = f.lookUp(ctx, q)
			if err != nil {
				return nil, false, err
			}
		}
		taken := batch.found[:min(len(batch.found), q.Limit)]
		found = append(found, taken...)
		w.ends[shard] = batch.end
		if len(taken) == q.Limit {
			w.From = taken[len(taken)-1].After
		} else {
			w.From = rules.Cursor{Shard: shard + 1}
		}
	}
	return found, w.From.Shard < f.log.Shards(), nil
}

// lookAhead returns the first batch of each shard, or nil for those that are to be looked up in turn.
func (f *Finder) lookAhead(ctx context.Context, w *walk) ([]*shardBatch, error) {
	ahead := make([]*shardBatch, f.log.Shards())
	if !w.together || w.From != (rules.Cursor{}) {
		return ahead, nil
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(lookupsAtOnce)
	for shard := range ahead {
		group.Go(func() (err error) {
			q := w.Query
			q.From.Shard = shard
			q.End = w.ends[shard]
			ahead[shard], err = f.lookUp(ctx, q)
			return err
		})
	}
	return ahead, group.Wait()
}

// lookUp goes on from the floor if a cut has passed the query's start. The cut may have carried what lay ahead
// to beyond the end, and its old entries may be gone. So only a lookup that no cut has passed counts.
func (f *Finder) lookUp(ctx context.Context, q index.Query) (*shardBatch, error) {
	// Most logs have been cut, so a lookup from the very start would be in vain.
	if q.From.Seq == 0 {
		if _, err := f.skipToFloor(ctx, &q); err != nil {
			return nil, err
		}
	}
	for {
		found, err := f.index.Lookup(ctx, q)
		if err != nil {
			return nil, err
		}
		skipped, err := f.skipToFloor(ctx, &q)
		if err != nil {
			return nil, err
		}
		if !skipped {
			return &shardBatch{found: found, end: q.End}, nil
		}
	}
}

// skipToFloor moves a query's start and end on if a cut has passed the start, and reports whether it did.
func (f *Finder) skipToFloor(ctx context.Context, q *index.Query) (skipped bool, err error) {
	floor, err := f.log.ReadersFloor(ctx, q.From.Shard)
	if err != nil || floor <= q.From.Seq+1 {
		return false, err
	}
	q.From.Seq = floor - 1
	q.End, err = f.index.LogEnd(ctx, q.From.Shard)
	return true, err
}

// ends returns the last sequence of each shard.
func (f *Finder) ends(ctx context.Context) ([]uint64, error) {
	ends := make([]uint64, f.log.Shards())
	var group errgroup.Group
	for shard := range ends {
		group.Go(func() (err error) {
			ends[shard], err = f.index.LogEnd(ctx, shard)
			return err
		})
	}
	return ends, group.Wait()
}
