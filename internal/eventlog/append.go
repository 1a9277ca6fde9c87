package eventlog

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/broker"
	"github.com/unless/unless/internal/broker/pipeline"
	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/loss"
	"github.com/unless/unless/internal/rules"
)

var (
	// ErrUnknownOutcome says that a write was sent, and that it may or may not have landed.
	ErrUnknownOutcome = errors.New("unless: the command may or may not have been recorded")
	// ErrStorageFull says that a write was refused for lack of room. Nothing was dropped.
	ErrStorageFull = errors.New("unless: storage is full")

	errLostRace = errors.New("another write came first")
)

// append stores a draft if its predecessor is still the timeline's last record.
func (s *Store) append(ctx context.Context, d *draft) error {
	if ctx.Err() != nil {
		return WriteError(retry.GaveUp(ctx, nil), false)
	}
	if err := d.at.stopped(); err != nil {
		if s.ProbeFailing(ctx); d.at.stopped() != nil {
			return WriteError(err, false)
		}
	}
	if err := s.Room.Admit(ctx, d.purpose, d.write.size()); err != nil {
		d.refusedRoom = true
		return err
	}
	if err := s.checkHold(ctx, d); err != nil {
		return err
	}
	sentAt := time.Now()
	return s.finishAppend(ctx, d, d.at.writer.write(ctx, d.write), sentAt)
}

// checkHold refuses a start on a held shard. The hold may have begun since the hint was resolved, or since the last try.
func (s *Store) checkHold(ctx context.Context, d *draft) error {
	starts := func(e rules.Event) bool { return e.Type == action.TaskStarted || e.Type == action.CompensationStarted }
	if !slices.ContainsFunc(d.record.Events, starts) {
		return nil
	}
	return s.losses.Allow(ctx, d.at.number)
}

// finishAppend takes the first answer to a draft's write. It gives the record its sequence.
func (s *Store) finishAppend(ctx context.Context, d *draft, ack pipeline.Ack, sentAt time.Time) error {
	seq, err := s.resendUntilKnown(ctx, d, ack, sentAt)
	if err != nil {
		if !errors.Is(err, errLostRace) {
			d.at.cache.drop(d.at.name)
		}
		return err
	}
	record, body := &d.record, d.write.body
	record.Seq = seq
	s.losses.NoteWritten(d.at.number, seq, record.Op)
	record.Timeline.Place(seq)
	// Point into the encoded body, as the caller may reuse its own buffer.
	record.Data = body[len(body)-len(record.Data):]
	d.at.cache.put(d.at.name, record, body, rests(record, d.inBulk))
	s.reportDropped(ctx, record)
	return nil
}

// resendUntilKnown sends a write again until it knows the outcome.
//
// A command must never be stored twice, and a caller must never be told that it failed when it was stored. Every copy expects the
// same predecessor, so at most one can land. Once a copy may have landed, a conflict could be with that very copy. It then counts
// as a lost race only if the log shows another write in its place.
func (s *Store) resendUntilKnown(ctx context.Context, d *draft, ack pipeline.Ack, sentAt time.Time) (uint64, error) {
	var (
		backoff retry.Backoff
		unsure  uncertainty
		cause   error
	)
	for ack.Err != nil {
		unsure.unanswered = unsure.unanswered || mayHaveLanded(ack.Err)
		if !unsure.exists() && (unsure.unanswered || s.mayBeOverruled(ack.Err)) {
			unsure.since = sentAt
		}
		if err := s.noteAnswer(ctx, d.at.shard, ack.Err); err != nil {
			return 0, WriteError(err, unsure.exists())
		}
		conflict := retry.Conflict(ack.Err)
		if conflict && !unsure.exists() {
			if !s.expectDamaged(ctx, d, ack.Err) {
				return 0, errLostRace
			}
			ack = d.at.writer.write(ctx, d.write)
			continue
		}
		if unsure.exists() && ctx.Err() == nil {
			if seq, known, err := s.findOutcome(ctx, d, unsure, conflict); known {
				return seq, err
			}
		}
		if ctx.Err() == nil {
			cause = ack.Err
			// By now the record could have been removed with its timeline, and a copy would bring it back.
			tooLate := unsure.exists() && time.Since(unsure.since) > s.Retention()
			if tooLate || !conflict && !retry.Transient(cause) {
				return 0, WriteError(cause, unsure.exists())
			}
		}
		if backoff.Wait(ctx) != nil {
			return 0, WriteError(retry.GaveUp(ctx, cause), unsure.exists())
		}
		if err := s.awaitHoldVerdict(ctx, d); err != nil {
			return 0, WriteError(err, unsure.exists())
		}
		sentAt = time.Now()
		ack = d.at.writer.write(ctx, d.write)
	}
	return ack.Seq, s.noteAnswer(ctx, d.at.shard, nil)
}

// awaitHoldVerdict is checkHold before a write is sent again, when the broker may still be away.
func (s *Store) awaitHoldVerdict(ctx context.Context, d *draft) error {
	for backoff := (retry.Backoff{}); ; {
		err := s.checkHold(ctx, d)
		if !retry.Transient(err) || backoff.Wait(ctx) != nil {
			return err
		}
	}
}

// WriteError words the failure of a write for its caller. Uncertain says that it may have landed.
func WriteError(cause error, uncertain bool) error {
	if broker.RefusedAsClosed(cause) {
		cause = broker.ErrClosed
	}
	switch {
	case uncertain:
		return fmt.Errorf("%w: %w", ErrUnknownOutcome, cause)
	case retry.Full(cause):
		return fmt.Errorf("%w: %w", ErrStorageFull, cause)
	default:
		return fmt.Errorf("unless: nothing was recorded: %w", cause)
	}
}

// expectDamaged makes a draft expect the timeline's last record if that is damaged, and reports whether it did. The broker tells a
// reader that such a record does not exist, yet fails the condition of a write, so the key would take no more commands.
func (s *Store) expectDamaged(ctx context.Context, d *draft, conflict error) bool {
	seq := retry.LastSequence(conflict)
	if !d.afterAbsent || seq == 0 || d.write.expect != 0 {
		return false
	}
	if last, err := s.lastMessage(ctx, d.at); err != nil || last != nil {
		return false
	}
	if err := s.losses.CheckGap(ctx, d.at.number, seq, seq); err != nil && !errors.Is(err, loss.ErrHeld) {
		return false
	}
	known, _ := s.losses.Accepted(ctx, d.at.number, seq) // After an error the command is tried again.
	if known {
		d.write.expect = seq
	}
	return known
}
