package eventlog

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/nats-io/nats.go/jetstream"
)

// Needless returns those of a timeline's old records that can go before the cut reaches them. Last is the timeline's
// last record, or an older one that is no older than these.
//
// The newest of them always stays. So a record that the broker brings back after a crash is never the timeline's state.
func (s *Store) Needless(old OldRecords, last Record) (needless []Record) {
	remembered := last
	remembered.Timeline = last.Timeline.Since(s.Horizon())
	var pointedTo []uint64
	for _, id := range last.Timeline.IDs() {
		// A process with a slow clock could make an expired action with an undo live again.
		a, _ := last.Timeline.Action(id)
		if a.Undoable || remembered.Timeline.Pointers(id).Payload != 0 {
			pointers := last.Timeline.Pointers(id)
			pointedTo = append(pointedTo, pointers.Payload, pointers.Progress, pointers.History)
		}
	}
	for _, record := range old[:len(old)-1] {
		if slices.Contains(pointedTo, record.Seq) {
			continue
		}
		// History is read from the last record back, so the records after one that it shows must stay too.
		if slices.ContainsFunc(record.OwnEvents(), remembered.Keeps) {
			break
		}
		needless = append(needless, record)
	}
	return needless
}

// Drop deletes a needless record that was read when the connection had this count of reconnects. A delete names only a
// sequence, which a log that has lost its end uses again. So it is sent once, and never across an outage.
func (s *Store) Drop(ctx context.Context, record Record, reconnects uint64) error {
	ctx, cancel := context.WithTimeout(ctx, deleteTimeout)
	defer cancel()
	if s.interruptedSince(reconnects) {
		return ErrInterrupted
	}
	err := s.shards[record.Shard].log.DeleteMsg(ctx, record.Seq)
	if errors.Is(err, jetstream.ErrMsgDeleteUnsuccessful) {
		// Another cleaner may have been at it too.
		stored, readErr := s.IsStored(ctx, record.Shard, record.Seq)
		if readErr == nil && !stored {
			return nil
		}
	}
	if err != nil {
		return fmt.Errorf("unless: delete record %d of shard %d: %w", record.Seq, record.Shard, err)
	}
	return nil
}
