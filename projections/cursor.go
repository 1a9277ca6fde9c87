package projections

import (
	"context"
	"fmt"
	"slices"

	"github.com/unless/unless/internal/history"

	"github.com/unless/unless/eventstore"
	"github.com/unless/unless/internal/eventlog"
)

// cursor gathers a projection's next batch, and notices what retention took from it.
type cursor struct {
	store *eventstore.Store
	// read has each shard's last record, and places is beyond that where the rest seems removed.
	// A broker can deny records that it has, so only read is saved, and places may move back.
	read, places []place
	saved        Checkpoint
	batch        Batch
	moved        bool
	// resumed says that the model has read the log before, so that it can miss even a shard's first records.
	resumed bool
}

func newCursor(store *eventstore.Store, from Checkpoint, places []place) *cursor {
	return &cursor{store: store, read: slices.Clone(places), places: slices.Clone(places), saved: from, resumed: from != ""}
}

// step is one record of a shard, and the place after it.
type step struct {
	shard int
	to    place
	// record is nil if it cannot be read. Its time is then unknown too.
	record *eventstore.Record
}

// makeRoom spares a batch the copies that growing would make of its records, which are large.
func (c *cursor) makeRoom(records int) { c.batch.Records = slices.Grow(c.batch.Records, records) }

func (c *cursor) add(s step) {
	if s.to.Seq <= c.read[s.shard].Seq {
		return
	}
	if s.record == nil {
		s.to.At = c.read[s.shard].At
	} else {
		c.batch.Records = append(c.batch.Records, *s.record)
	}
	c.move(s.shard, s.to, s.to.Seq > c.places[s.shard].Seq+1)
	c.read[s.shard] = c.places[s.shard]
}

// passRemoved moves to the end of each shard that has no record left to read.
func (c *cursor) passRemoved(ctx context.Context) error {
	for shard, read := range c.read {
		asked := eventlog.Of(c.store).Now()
		// Without the record's id this takes one request, not two.
		end, err := c.store.End(ctx, shard, eventstore.Position{Seq: read.Seq})
		if err != nil {
			return err
		}
		if end == read.Seq {
			c.read[shard].At = asked
		}
		if end == c.places[shard].Seq {
			c.places[shard].At = asked
			continue
		}
		more, err := history.HasAfter(ctx, eventlog.Of(c.store), shard, read.Seq)
		if err != nil {
			return fmt.Errorf("unless: read the log: %w", err)
		}
		if more {
			continue
		}
		// A log that ends in the store's own records has lost nothing, unless it was cut past this reader.
		floor, err := eventlog.Of(c.store).ReadersFloor(ctx, shard)
		if err != nil {
			return fmt.Errorf("unless: read the log: %w", err)
		}
		own := floor != 0 && floor <= read.Seq+1
		if own {
			c.read[shard].At = asked
		}
		c.move(shard, place{Seq: end, At: asked}, !own)
	}
	return nil
}

// move takes a recent gap as harmless: an erase leaves a marker further on, and
// all else that is removed so soon had no events.
func (c *cursor) move(shard int, to place, overGap bool) {
	from := c.places[shard]
	begun := from.Seq > 0 || !from.At.IsZero() || c.resumed
	if overGap && begun && !from.At.After(eventlog.Of(c.store).Horizon()) {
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
	batch.Checkpoint, err = formatCheckpoint(c.store, c.read)
	c.batch, c.saved, c.moved = Batch{}, batch.Checkpoint, false
	return batch, err
}
