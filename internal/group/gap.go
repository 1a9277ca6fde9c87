package group

import (
	"context"
	"errors"
	"fmt"

	"github.com/unless/unless/eventstore"
	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/history"
)

// passGaps moves the group past the gaps of all its shards, and returns the error that tells of them.
// One downtime leaves a gap in every shard, and should not end a Run for each.
func (g *Group) passGaps(ctx context.Context, met *eventstore.GapError) error {
	gaps := make([]error, g.store.Shards())
	gaps[met.Shard] = met
	for shard := range gaps {
		gap, err := g.passGap(ctx, shard)
		if gap != nil {
			gaps[shard] = gap
		}
		if err != nil {
			return errors.Join(append(gaps, err)...)
		}
	}
	return fmt.Errorf("it may have missed events; run it again to go on with what is left, or give it a HandleGap: %w",
		errors.Join(gaps...))
}

func (g *Group) passGap(ctx context.Context, shard int) (*eventstore.GapError, error) {
	log := eventlog.Of(g.store)
	bucket, _, err := log.Namespace().Groups(ctx)
	if err != nil {
		return nil, err
	}
	mark := newBookmark(bucket, g.config.Name, shard)
	if err := mark.load(ctx); err != nil || mark.isNew() {
		return nil, err
	}
	gap, err := history.GapAfter(ctx, log, shard, eventlog.Position(mark.get()))
	if err != nil || gap == nil {
		return nil, err
	}
	// The log has it first, as the process may die between the save and its caller's look at the error.
	g.logger.ErrorContext(ctx, "the group may have missed events", "cause", gap)
	next := eventstore.Position(gap.Next)
	mark.set(next)
	err = mark.save(ctx)
	if errors.Is(err, errOvertaken) {
		err = nil
	}
	return &eventstore.GapError{Shard: shard, First: gap.First, Last: gap.Last, Next: next}, err
}
