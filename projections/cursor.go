package projections

import (
	"context"
	"fmt"

	"github.com/unless/unless/eventstore"
)

// cursor gathers a projection's next batch, and notices what retention took from it.
type cursor struct {
	store  *eventstore.Store
	places []place
	saved  Checkpoint
	batch  Batch
	moved  bool
}

func (c *cursor) add(record eventstore.Record) {
	at := c.places[record.Shard]
	if record.Seq <= at.Seq {
		return // It was removed on its way here, and has been passed.
	}
	c.move(record.Shard, placeAfter(record), record.Seq > at.Seq+1)
	c.batch.Records = append(c.batch.Records, record)
}

// passRemoved moves to the end of each shard that has no record left to read.
func (c *cursor) passRemoved(ctx context.Context) error {
	for shard, at := range c.places {
		asked := engine(c.store).Now()
		end, err := c.store.End(ctx, shard, eventstore.Position{Seq: at.Seq})
		if err != nil {
			return err
		}
		if end == at.Seq {
			c.places[shard].At = asked
			continue
		}
		more, err := engine(c.store).Space().HasAfter(ctx, shard, at.Seq)
		if err != nil {
			return fmt.Errorf("unless: read the log: %w", err)
		}
		if !more {
			c.move(shard, place{Seq: end, At: asked}, true)
		}
	}
	return nil
}

// move takes a recent gap as harmless: an erase leaves a marker further on, and
// all else that is removed so soon had no events.
func (c *cursor) move(shard int, to place, overGap bool) {
	from := c.places[shard]
	if overGap && from.Seq > 0 && engine(c.store).Now().Sub(from.At) >= c.store.Retention() {
		if !c.batch.Missed {
			c.batch.Missed, c.batch.missedAfter = true, make([]uint64, len(c.places))
		}
		c.batch.missedAfter[shard] = from.Seq
	}
	c.places[shard], c.moved = to, true
}

// cut ends the batch and begins the next.
func (c *cursor) cut() (batch Batch, err error) {
	batch = c.batch
	batch.Previous = c.saved
	batch.Checkpoint, err = formatCheckpoint(c.store, c.places)
	c.batch, c.saved, c.moved = Batch{}, batch.Checkpoint, false
	return batch, err
}
