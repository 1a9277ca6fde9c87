package eventstore

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/unless/unless/internal/retry"
	"github.com/unless/unless/internal/space"
)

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
	body, err := record.encode()
	if err != nil {
		return err
	}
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
		// inDoubtSince is set once a copy has gone unanswered.
		inDoubtSince time.Time
	)
	for ctx.Err() == nil {
		sentAt := time.Now()
		ack := at.writer.write(ctx, w)
		if ack.Err == nil {
			return ack.Seq, nil
		}
		if inDoubtSince.IsZero() && mayHaveLanded(ack.Err) {
			inDoubtSince = sentAt
		}
		inDoubt := !inDoubtSince.IsZero()
		conflict := retry.Conflict(ack.Err)
		switch {
		case conflict && !inDoubt:
			return 0, errLostRace
		case inDoubt && ctx.Err() == nil:
			if seq, settled, err := s.fate(ctx, at, op, w.expect); settled {
				return seq, err
			}
			// Nothing follows the expected record and yet it is not the last: it is gone, with any sign of this write.
			if conflict && w.expect != 0 && s.isGone(ctx, at, w.expect) {
				return 0, writeError(errRemoved, true)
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

func (s *Store) isGone(ctx context.Context, at address, seq uint64) bool {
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
