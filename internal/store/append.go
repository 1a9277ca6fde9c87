package store

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/internal/retry"
	"github.com/unless/unless/internal/space"
)

// deposedLeaderLasts is how long a leader that is cut off from its cluster may go on answering.
const deposedLeaderLasts = 20 * time.Second

var (
	// ErrUnknownOutcome says that a write was sent, and that it may or may not have landed.
	ErrUnknownOutcome = errors.New("unless: the command may or may not have been recorded")
	// ErrStorageFull says that a write was refused for lack of room. Nothing was dropped.
	ErrStorageFull = errors.New("unless: storage is full")

	errLostRace = errors.New("another write came first")
	errRemoved  = errors.New("the timeline was erased or removed meanwhile")
)

// append stores the record if its predecessor is still the timeline's last, and sets its sequence.
func (s *Store) append(ctx context.Context, at address, record *Record) error {
	body := record.encode()
	seq, err := s.write(ctx, at, record.Op, write{subject: at.subject(), expect: record.Prev, wakes: record.wakes, body: body})
	if err != nil {
		return err
	}
	record.Seq, record.Timeline = seq, record.Timeline.StoredAt(seq)
	// The caller may reuse its buffer; the body is ours.
	record.data = body[len(body)-len(record.data):]
	at.cache.put(at.name, record, body)
	return nil
}

// write sends the same bytes until it knows their fate. At most one copy can
// land, as all expect the same predecessor.
func (s *Store) write(ctx context.Context, at address, op string, w write) (uint64, error) {
	var (
		backoff retry.Backoff
		cause   error
		// inDoubtSince is set once a copy may have landed.
		inDoubtSince time.Time
		// unanswered says that the doubt is more than a refusal that might be wrong.
		unanswered bool
	)
	for ctx.Err() == nil {
		sentAt := time.Now()
		ack := at.writer.write(ctx, w)
		if ack.Err == nil {
			return ack.Seq, nil
		}
		unanswered = unanswered || mayHaveLanded(ack.Err)
		if inDoubtSince.IsZero() && (unanswered || s.mayBeOverruled(ack.Err)) {
			inDoubtSince = sentAt
		}
		inDoubt := !inDoubtSince.IsZero()
		conflict := retry.Conflict(ack.Err)
		switch {
		case conflict && !inDoubt:
			return 0, errLostRace
		case inDoubt && ctx.Err() == nil:
			seq, settled, err := s.fate(ctx, at, op, w.expect)
			// Nothing follows the expected record and yet it is not the last: it is gone, with any sign of this write.
			if !settled && conflict && w.expect != 0 && s.isGone(ctx, at, w.expect, inDoubtSince) {
				settled, err = true, writeError(errRemoved, true)
			}
			if errors.Is(err, errRemoved) && !unanswered {
				return 0, errLostRace // The refusal was right: the guess was from before the removal.
			}
			if settled {
				return seq, err
			}
		}
		if ctx.Err() != nil {
			break
		}
		cause = ack.Err
		// By now the record could have been removed with its timeline, and a copy would bring it back.
		tooLate := inDoubt && time.Since(inDoubtSince) > s.Retention()
		if tooLate || !conflict && !retry.Transient(cause) {
			return 0, writeError(cause, inDoubt)
		}
		_ = backoff.Wait(ctx)
	}
	return 0, writeError(retry.GaveUp(ctx, cause), !inDoubtSince.IsZero())
}

// mayBeOverruled reports whether a refusal leaves the write in doubt. Until a deposed
// leader hears of its successor, both get each write, and only the first answer is read.
func (s *Store) mayBeOverruled(err error) bool {
	_, refused := errors.AsType[*jetstream.APIError](err)
	return s.space.Replicas > 1 && refused && (retry.Conflict(err) || retry.Transient(err))
}

// fate looks at the record that followed the expected one. While there is none, a copy may still land.
func (s *Store) fate(ctx context.Context, at address, op string, expect uint64) (seq uint64, settled bool, err error) {
	msg, err := space.Next(ctx, s.space.Logs[at.number], at.subject(), expect+1)
	if err != nil || msg == nil {
		return 0, false, nil
	}
	successor, err := decode(at.number, msg.Sequence, msg.Header, msg.Data)
	switch {
	case err != nil:
		return 0, true, err
	case successor.Op == op:
		return successor.Seq, true, nil
	case expect != 0 && successor.Prev != expect:
		return 0, true, writeError(errRemoved, true)
	default:
		return 0, true, errLostRace
	}
}

// isGone must not believe a deposed leader, which has never seen the record. Only
// a log that has lost its end goes on saying so for longer than such a leader lasts.
func (s *Store) isGone(ctx context.Context, at address, seq uint64, inDoubtSince time.Time) bool {
	if s.space.Replicas > 1 && time.Since(inDoubtSince) < deposedLeaderLasts {
		info, err := retry.Get(ctx, func(ctx context.Context) (*jetstream.StreamInfo, error) {
			return s.space.Logs[at.number].Info(ctx, jetstream.WithSubjectFilter(at.subject()))
		})
		return err == nil && info.State.LastSeq >= seq && len(info.State.Subjects) == 0
	}
	msg, err := space.Next(ctx, s.space.Logs[at.number], at.subject(), seq)
	return err == nil && msg == nil
}

func mayHaveLanded(err error) bool {
	return errors.Is(err, nats.ErrTimeout) || errors.Is(err, context.DeadlineExceeded) ||
		errors.Is(err, context.Canceled) || errors.Is(err, errClosedInFlight) ||
		errors.Is(err, nats.ErrDisconnected) // A forced reconnect ends the requests that are in flight.
}

func writeError(cause error, inDoubt bool) error {
	switch {
	case inDoubt:
		return fmt.Errorf("%w: %w", ErrUnknownOutcome, cause)
	case retry.Full(cause):
		return fmt.Errorf("%w: %w", ErrStorageFull, cause)
	default:
		return fmt.Errorf("unless: nothing was recorded: %w", cause)
	}
}
