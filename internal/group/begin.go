package group

import (
	"context"
	"fmt"

	"github.com/unless/unless/eventstore"
	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/history"
)

// Begin fixes where a new group begins, which Run would otherwise do at some later moment.
// It changes nothing for a group that has begun.
func (g *Group) Begin(ctx context.Context) error {
	bucket, _, err := eventlog.Of(g.store).Namespace().Groups(ctx)
	if err != nil {
		return err
	}
	for shard := range g.store.Shards() {
		if err := g.open(ctx, newBookmark(bucket, g.config.Name, shard)); err != nil {
			return err
		}
	}
	return nil
}

// open loads a bookmark, and saves the first place if there is none. A member only ever goes on from a place that
// it has read back. A stale read, or a race with another member, could otherwise move the beginning past events.
func (g *Group) open(ctx context.Context, mark *bookmark) error {
	for backoff := (retry.Backoff{}); ; {
		if err := mark.load(ctx); err != nil || !mark.isNew() {
			return err
		}
		first, err := g.firstPlace(ctx, mark.shard)
		if err != nil {
			return err
		}
		if err := mark.create(ctx, first); err != nil && !retry.Conflict(err) {
			return fmt.Errorf("save the group's place: %w", err)
		}
		if err := backoff.Wait(ctx); err != nil {
			return err
		}
	}
}

func (g *Group) firstPlace(ctx context.Context, shard int) (eventstore.Position, error) {
	if g.config.FromNow {
		end, err := g.store.End(ctx, shard, eventstore.Position{})
		return eventstore.Position{Seq: end}, err
	}
	start, err := history.Start(ctx, eventlog.Of(g.store), shard)
	return eventstore.Position(start), err
}
