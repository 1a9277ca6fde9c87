package eventlog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/rules"
)

const (
	// overwriteGrace is how long the caller of an erase has before upkeep takes the work over.
	overwriteGrace = 2 * time.Second
	// pauseRetry and roomRetry are how often an erase is looked at that waits for a pause of cleaning to end, or for room.
	pauseRetry, roomRetry = 30 * time.Second, time.Hour
	// overwrittenInCall bounds a caller's wait, as the broker rewrites a block for each record.
	overwrittenInCall = 128
	// deleteTimeout is less than a machine takes to come back from a power cut.
	deleteTimeout = 10 * time.Second

	// BlockBytes is the size of the largest file in which the broker keeps a stream's messages.
	BlockBytes   = 8 << 20
	paddingBytes = 256 << 10
)

var (
	errCleaningPaused = errors.New("cleaning is paused")
	errLimitTooSmall  = errors.New("that needs a storage limit of at least 16 MiB")
)

// IsEraseMarker reports whether the record erases all before it on its timeline.
func (r *Record) IsEraseMarker() bool {
	return slices.ContainsFunc(r.Events, func(e rules.Event) bool { return e.Type == action.TimelineErased })
}

// LastErased returns the timeline's newest erased record. Unlike the field ErasedThrough, it
// also serves for a marker of the first release, which does not store it.
func (r *Record) LastErased() uint64 {
	if r.IsEraseMarker() {
		return r.Prev
	}
	return r.ErasedThrough
}

// Erase is [Store.Update] for a change that erases. It records that, and then overwrites what it erased. The marker alone makes
// the answer true: readers stop at it, and its wake finishes whatever is left undone here.
func (s *Store) Erase(ctx context.Context, known Record, change Change) (Record, rules.Decision, error) {
	at := s.AddressOf(&known)
	notice, err := s.announceErase(ctx, at)
	if err != nil {
		return Record{}, rules.Decision{}, WriteError(err, false)
	}
	record, decision, err := s.Update(ctx, known, change)
	if errors.Is(err, ErrDamaged) {
		// Nothing was erased. A notice that stayed would keep the key's earlier records from readers.
		_ = s.timers.DeleteMsg(ctx, notice)
	}
	if err != nil {
		return record, decision, err
	}
	if !record.OverwriteAt.IsZero() {
		err = s.overwrite(ctx, at, record, overwrittenInCall)
	}
	if err == nil {
		// An earlier notice must stay: it is all that tells of an erase that was cut short.
		err = s.timers.DeleteMsg(ctx, notice)
	}
	if err != nil {
		s.ns.Logger.InfoContext(ctx, "an erase is recorded, and will be finished in the background", "kind", known.Timeline.Kind, "cause", err)
	}
	return record, decision, nil
}

// eraseFinished is the upkeep that records how far finishing an erase has come.
type eraseFinished struct {
	through uint64
	cutPast bool
	// againAt is zero if nothing is left to do.
	againAt time.Time
}

func (e eraseFinished) amend(next *Record) {
	if next.ErasedThrough == e.through { // Otherwise there has been another erase since.
		next.OverwriteAt, next.CutPast = e.againAt, e.cutPast
	}
}

// finishErase overwrites what is left, and reports whether a cut or a crash may have left copies on disk.
func (s *Store) finishErase(ctx context.Context, last Record) (copiesLeft bool, err error) {
	at := s.AddressOf(&last)
	notice, err := s.lastNotice(ctx, at)
	if err == nil {
		err = s.overwrite(ctx, at, last, math.MaxInt)
	}
	if err != nil {
		return false, err
	}
	if notice != 0 {
		// The notice stays until the block is closed, as nothing else tells that the overwriting was cut short.
		err = s.closeLastBlock(ctx, at.shard)
		if err == nil || errors.Is(err, errLimitTooSmall) {
			err = cmp.Or(s.withdrawNotices(ctx, at, notice), err)
		}
		if err != nil {
			return true, err
		}
	}
	floor, err := s.Floor(ctx, at.number)
	if err != nil || floor.Seq == 0 {
		return notice != 0, err
	}
	return true, s.closeFirstBlock(ctx, at.shard)
}

// closeLastBlock pads the log by a block. The broker notes a delete before it overwrites the record, so if it dies between
// the two, the bytes stay until their block is dropped, and a cut never drops the last. As its death
// also ends the connection, once on each connection is enough, however many erases were cut short.
func (s *Store) closeLastBlock(ctx context.Context, sh *shard) error {
	at := sh.own("padding")
	if err := at.locks.Lock(ctx, at.name); err != nil {
		return err
	}
	defer at.locks.Unlock(at.name)
	connection := s.conn.Stats().Reconnects + 1
	if sh.lastBlockClosed == connection {
		return nil
	}
	err := s.pad(ctx, at, BlockBytes)
	if err == nil {
		sh.lastBlockClosed = connection
	}
	return err
}

// closeFirstBlock pads a small log until the broker has begun another block. The bytes of a record that
// was cut stay in the first block until a cut gets past that block's end, which a quiet log would never reach.
func (s *Store) closeFirstBlock(ctx context.Context, sh *shard) error {
	at := sh.own("padding")
	if err := at.locks.Lock(ctx, at.name); err != nil {
		return err
	}
	defer at.locks.Unlock(at.name)
	info, err := s.ns.LogInfo(ctx, sh.number)
	if err != nil || info.State.Bytes > BlockBytes {
		return err
	}
	return s.pad(ctx, at, int64(BlockBytes-info.State.Bytes))
}

func (s *Store) pad(ctx context.Context, at Address, missing int64) error {
	survey, err := s.ns.Survey(ctx, time.Now)
	switch {
	case err != nil:
		return err
	case survey.Limit > 0 && survey.Limit < 2*BlockBytes:
		return errLimitTooSmall
	case survey.Room <= missing:
		return fmt.Errorf("%w: %d KiB are needed", ErrStorageFull, missing>>10)
	}
	for ; missing >= 0; missing -= paddingBytes {
		record := s.ownRecord("padding")
		record.Data = make([]byte, paddingBytes)
		err := retry.Do(ctx, func(ctx context.Context) error { return s.publishOwn(ctx, at, record) })
		if err != nil {
			return WriteError(err, false)
		}
	}
	return nil
}

// overwrite has the broker overwrite a timeline's erased records, unless there are more than limit.
// It goes oldest first, so that the links still lead to whatever a crash leaves.
func (s *Store) overwrite(ctx context.Context, at Address, last Record, limit int) error {
	last, err := s.carryKept(ctx, last)
	if err != nil {
		return err
	}
	var erased []uint64
	var staying uint64
	for record := last; record.Seq != 0; {
		if record.Seq > last.ErasedThrough {
			staying++
		} else if erased = append(erased, record.Seq); len(erased) > limit {
			return fmt.Errorf("the key has over %d records", limit)
		}
		if record, err = s.ReadAt(ctx, last, record.Prev); err != nil {
			return err
		}
	}
	for _, seq := range slices.Backward(erased) {
		if err := s.overwriteOne(ctx, at, last, seq); err != nil {
			return err
		}
	}
	// The first release left records behind gaps. A search by subject finds them, but may visit the whole log.
	if records, _, err := s.count(ctx, at); err != nil || records <= staying {
		return err
	}
	for seq := uint64(0); ; {
		msg, err := s.next(ctx, at, seq+1)
		if err != nil || msg == nil || msg.Sequence > last.ErasedThrough {
			return err
		}
		seq = msg.Sequence
		if err := s.overwriteOne(ctx, at, last, seq); err != nil {
			return err
		}
	}
}

// overwriteOne has the broker overwrite one record. A delete names only a sequence, and a log that has lost its end reuses
// sequences for other keys. So the delete is sent once, just after checking that the erase's record is still there, and never
// across an outage.
func (s *Store) overwriteOne(ctx context.Context, at Address, last Record, seq uint64) error {
	if err := s.checkCarried(last, seq); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, deleteTimeout)
	defer cancel()
	reconnects := s.conn.Stats().Reconnects
	// A backup that is under way may have an older record of the key, and would miss this one and the marker.
	if err := s.ns.Refresh(ctx); err != nil {
		return err
	}
	if s.ns.CleaningPaused(s.clock.Now()) {
		return errCleaningPaused
	}
	switch still, err := s.ReadAt(ctx, last, last.Seq); {
	case err != nil:
		return err
	case still.Op != last.Op:
		return errRemoved
	case s.interruptedSince(reconnects):
		return nats.ErrDisconnected
	}
	err := at.log.SecureDeleteMsg(ctx, seq)
	if errors.Is(err, jetstream.ErrMsgDeleteUnsuccessful) {
		// Another process may have been at it too.
		if still, readErr := s.ReadAt(ctx, last, seq); readErr == nil && still.Seq == 0 {
			return nil
		}
	}
	return err
}
