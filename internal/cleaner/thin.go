package cleaner

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/internal/cleaner/carry"

	"github.com/unless/unless/internal/eventlog"
)

// thin makes room for carries in storage that is quite full, where no cut can get past the first action that still waits.
// It deletes old records that a later one of their timeline has replaced, and reports whether it found any.
func (sh *shard) thin(ctx context.Context) (freedAny bool, err error) {
	wanted := sh.limits.spareBytes
	oldBefore := sh.Store.Horizon().Add(-margin(sh.Store.Retention()))
	s := sh.stretchFrom(max(sh.floor.Seq, 1))
	var freed int64
	err = sh.Store.Scan(ctx, sh.number, s.start, func(record eventlog.Record, why error) (more bool, err error) {
		if why != nil || !record.At.Before(oldBefore) {
			return false, nil
		}
		s.add(record)
		if s.bytes < eventlog.BlockBytes {
			return true, nil
		}
		bytes, err := sh.thinStretch(ctx, s, wanted-freed)
		freed += bytes
		s = sh.stretchFrom(s.end)
		return freed < wanted, err
	})
	if err != nil {
		return freed > 0, err
	}
	bytes, err := sh.thinStretch(ctx, s, wanted-freed)
	return freed+bytes > 0, err
}

func (sh *shard) thinStretch(ctx context.Context, s *stretch, wanted int64) (freed int64, err error) {
	if _, err := s.assess(ctx, sh.Store); err != nil {
		return 0, err
	}
	for _, t := range s.timelines {
		if freed >= wanted {
			break
		}
		records := needless(t.old, t.need.last, sh.Store.Horizon())
		if len(records) == 0 {
			continue
		}
		if err := sh.checkMayRemove(ctx); err != nil {
			return freed, err
		}
		for _, record := range records {
			if err := sh.drop(ctx, record, s.reconnects); err != nil {
				return freed, err
			}
			freed += record.Size()
		}
	}
	return freed, nil
}

// needless returns those of a timeline's old records that can go before the cut reaches them. Last is the timeline's
// last record, or an older one that is no older than these.
//
// The newest of them always stays. So a record that the broker brings back after a crash is never the timeline's state.
func needless(old carry.OldRecords, last eventlog.Record, horizon time.Time) (found []eventlog.Record) {
	remembered := last
	remembered.Timeline = last.Timeline.Since(horizon)
	var pointedTo []uint64
	for _, id := range last.Timeline.IDs() {
		// A process with a slow clock could make an expired action with an undo live again.
		a, _ := last.Timeline.Action(id)
		if a.Undoable || remembered.Timeline.Pointers(id).Payload != 0 {
			pointedTo = append(pointedTo, last.Timeline.Holders(id)...)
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
		found = append(found, record)
	}
	return found
}

// drop deletes a needless record that was read when the connection had this count of reconnects. A delete names only a
// sequence, which a log that has lost its end uses again. So it is sent once, and never across an outage.
func (sh *shard) drop(ctx context.Context, record eventlog.Record, reconnects uint64) error {
	ctx, cancel := context.WithTimeout(ctx, eventlog.DeleteTimeout)
	defer cancel()
	if sh.Store.InterruptedSince(reconnects) {
		return eventlog.ErrInterrupted
	}
	err := sh.Store.Stream(record.Shard).DeleteMsg(ctx, record.Seq)
	if errors.Is(err, jetstream.ErrMsgDeleteUnsuccessful) {
		// Another cleaner may have been at it too.
		stored, readErr := sh.Store.IsStored(ctx, record.Shard, record.Seq)
		if readErr == nil && !stored {
			return nil
		}
	}
	if err != nil {
		return fmt.Errorf("unless: delete record %d of shard %d: %w", record.Seq, record.Shard, err)
	}
	return nil
}
