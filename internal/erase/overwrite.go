package erase

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/internal/eventlog"
)

var (
	errCleaningPaused = errors.New("cleaning is paused")
	errMarkerGone     = errors.New("the timeline was erased or removed meanwhile")
)

// overwrite has the broker overwrite a timeline's erased records, unless there are more than limit.
// It goes oldest first, so that the links still lead to whatever a crash leaves.
func (e *Eraser) overwrite(ctx context.Context, last eventlog.Record, limit int) error {
	at := e.log.AddressOf(&last)
	last, err := e.carryKept(ctx, last)
	if err != nil {
		return err
	}
	erased, staying, err := e.followLinks(ctx, last, limit)
	if err != nil {
		return err
	}
	for _, seq := range slices.Backward(erased) {
		if err := e.overwriteOne(ctx, last, seq); err != nil {
			return err
		}
	}
	stored, _, err := e.log.Count(ctx, at)
	if err != nil || stored <= staying {
		return err
	}
	return e.overwriteUnlinked(ctx, at, last)
}

// followLinks walks back from the last record. It returns the erased ones, newest first, and counts the others.
func (e *Eraser) followLinks(
	ctx context.Context, last eventlog.Record, limit int,
) (erased []uint64, staying uint64, err error) {
	for record := last; record.Seq != 0; {
		if record.Seq > last.ErasedThrough {
			staying++
		} else {
			erased = append(erased, record.Seq)
		}
		if len(erased) > limit {
			return nil, 0, fmt.Errorf("the key has over %d records", limit)
		}
		record, err = e.log.ReadAt(ctx, last, record.Prev)
		if err != nil {
			return nil, 0, err
		}
	}
	return erased, staying, nil
}

// overwriteUnlinked is for the records that the first release left behind gaps.
// A search by subject finds them, but may visit the whole log.
func (e *Eraser) overwriteUnlinked(ctx context.Context, at eventlog.Address, last eventlog.Record) error {
	for seq := uint64(0); ; {
		msg, err := e.log.MessageFrom(ctx, at, seq+1)
		if err != nil || msg == nil || msg.Sequence > last.ErasedThrough {
			return err
		}
		seq = msg.Sequence
		if err := e.overwriteOne(ctx, last, seq); err != nil {
			return err
		}
	}
}

// overwriteOne has the broker overwrite one record. A delete names only a sequence, and a log that has lost its end
// reuses sequences for other keys. So the delete is sent once, just after checking that the erase's record is still
// there, and never across an outage.
func (e *Eraser) overwriteOne(ctx context.Context, last eventlog.Record, seq uint64) error {
	if err := e.checkCarried(last, seq); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, eventlog.DeleteTimeout)
	defer cancel()
	reconnects := e.log.Reconnects()
	// A backup that is under way may have an older record of the key, and would miss this one and the marker.
	if err := e.log.Namespace().Refresh(ctx); err != nil {
		return err
	}
	if e.log.Namespace().CleaningPaused(e.log.Now()) {
		return errCleaningPaused
	}
	still, err := e.log.ReadAt(ctx, last, last.Seq)
	switch {
	case err != nil:
		return err
	case still.Op != last.Op:
		return errMarkerGone
	case e.log.InterruptedSince(reconnects):
		return nats.ErrDisconnected
	}
	err = e.log.Stream(last.Shard).SecureDeleteMsg(ctx, seq)
	if errors.Is(err, jetstream.ErrMsgDeleteUnsuccessful) {
		// Another process may have been at it too.
		left, readErr := e.log.ReadAt(ctx, last, seq)
		if readErr == nil && left.Seq == 0 {
			return nil
		}
	}
	return err
}
