package group

import (
	"context"
	"fmt"
	"time"

	"github.com/unless/unless/eventstore"
	"github.com/unless/unless/internal/backoff"
	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/history"
)

// syncLook is the longest wait between two looks of Sync.
const syncLook = 25 * time.Millisecond

// Sync returns once the group has handled the events of every command that was answered
// before the call. It waits for the members' Run, for as long as the context lets it.
func (g *Group) Sync(ctx context.Context) error {
	for shard := range g.store.Shards() {
		if err := g.syncShard(ctx, shard); err != nil {
			return fmt.Errorf("unless: wait for group %q to catch up: %w", g.config.Name, err)
		}
	}
	return nil
}

func (g *Group) syncShard(ctx context.Context, shard int) error {
	end, err := g.store.End(ctx, shard, eventstore.Position{})
	if err != nil || end == 0 {
		return err
	}
	for looks := 0; ; looks++ {
		reached, err := g.reached(ctx, shard)
		if err != nil || reached.Seq >= end {
			return err
		}
		// The log may end in records that were removed, or that no reader is given.
		if more, err := history.HasAfter(ctx, eventlog.Of(g.store), shard, reached.Seq); err != nil || !more {
			return err
		}
		if err := retry.Pause(ctx, backoff.Doubled(time.Millisecond, syncLook, looks)); err != nil {
			return err
		}
	}
}

// reached prefers this member's own place in a shard, since the saved one lags behind it.
func (g *Group) reached(ctx context.Context, shard int) (eventstore.Position, error) {
	if mark, ok := g.serving.Load(shard); ok {
		return mark.(*bookmark).get(), nil
	}
	bucket, _, err := eventlog.Of(g.store).Namespace().Groups(ctx)
	if err != nil {
		return eventstore.Position{}, err
	}
	saved, _, err := newBookmark(bucket, g.config.Name, shard).read(ctx)
	return saved, err
}
