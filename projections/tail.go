package projections

import (
	"context"
	"errors"
	"time"

	"github.com/unless/unless/eventstore"
	"github.com/unless/unless/internal/retry"
)

// deposedFor is longer than a cluster's old leader goes on answering from its own, shorter log.
const deposedFor = 30 * time.Second

// confirmedEnd is [eventstore.Store.End], but on a cluster it reports a log that has
// lost its end only if that lasts. A false report costs a rebuild, or a whole shard's events again.
func confirmedEnd(ctx context.Context, store *eventstore.Store, shard int, seen eventstore.Position) (uint64, error) {
	for began, backoff := time.Now(), (retry.Backoff{}); ; {
		end, err := store.End(ctx, shard, seen)
		if !mayBeStale(store, err) || time.Since(began) > deposedFor {
			return end, err
		}
		if err := backoff.Wait(ctx); err != nil {
			return 0, err
		}
	}
}

// tail is [eventstore.Store.Tail], with the patience of confirmedEnd.
func tail(ctx context.Context, store *eventstore.Store, shard int, after eventstore.Position, each func(eventstore.Record) error) error {
	for {
		err := store.Tail(ctx, shard, after, func(record eventstore.Record) error {
			after = record.Position()
			return each(record)
		})
		if mayBeStale(store, err) {
			_, err = confirmedEnd(ctx, store, shard, after)
		}
		if err != nil {
			return err
		}
	}
}

func mayBeStale(store *eventstore.Store, err error) bool {
	return errors.Is(err, eventstore.ErrAheadOfLog) && engine(store).Space().Replicas > 1
}
