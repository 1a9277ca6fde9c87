package eventlog

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/internal/broker"
	"github.com/unless/unless/internal/broker/retry"
)

var errRemoved = errors.New("the timeline was erased or removed meanwhile")

// doubt says that a copy of a write may have landed.
type uncertainty struct {
	since time.Time
	// unanswered says that there is more to it than a refusal that might be wrong.
	unanswered bool
}

func (u uncertainty) exists() bool { return !u.since.IsZero() }

// findOutcome reads the log to learn what became of a write. Refused says that its latest copy met a conflict.
func (s *Store) findOutcome(ctx context.Context, d *draft, unsure uncertainty, refused bool) (seq uint64, known bool, err error) {
	expect := d.write.expect
	seq, known, err = s.outcome(ctx, d.at, d.record.Op, expect, unsure)
	// Nothing follows the expected record and yet it is not the last: it is gone, with any sign of this write.
	if !known && refused && expect != 0 && s.isGone(ctx, d.at, expect, unsure.since) {
		known, err = true, writeError(errRemoved, true)
	}
	if errors.Is(err, errRemoved) && !unsure.unanswered {
		return 0, true, errLostRace // The refusal was right: the guess was from before the removal.
	}
	return seq, known, err
}

// mayBeOverruled reports whether a refusal leaves the write in doubt. Until a deposed
// leader hears of its successor, both get each write, and only the first answer is read.
func (s *Store) mayBeOverruled(err error) bool {
	_, refused := errors.AsType[*jetstream.APIError](err)
	return s.ns.Replicas > 1 && refused && (retry.Conflict(err) || retry.Transient(err))
}

// outcome looks at the record that followed the expected one. While there is none, a copy may still land.
func (s *Store) outcome(ctx context.Context, at address, op string, expect uint64, unsure uncertainty) (seq uint64, known bool, err error) {
	msg, err := s.next(ctx, at, expect+1)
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
	case successor.Prev != expect && unsure.unanswered:
		return s.outcomeOfFirst(ctx, at, successor, unsure)
	default:
		return 0, true, errLostRace
	}
}

// outcomeOfFirst is for a write that expected no record, on a timeline whose first records are gone.
// It may have been one of them, unless they went with a cut, and it is too young for that.
func (s *Store) outcomeOfFirst(ctx context.Context, at address, oldest Record, unsure uncertainty) (seq uint64, known bool, err error) {
	last, err := s.readStored(ctx, at, oldest.Seq)
	switch {
	case err != nil || last.Seq < oldest.Seq:
		return 0, false, nil
	case oldest.Prev <= last.erasedThrough() || time.Since(unsure.since) > s.Retention():
		return 0, true, writeError(errRemoved, true)
	default:
		return 0, true, errLostRace
	}
}

// isGone must not believe a deposed leader, which has never seen the record. Only
// a log that has lost its end goes on saying so for longer than such a leader lasts.
func (s *Store) isGone(ctx context.Context, at address, seq uint64, uncertainSince time.Time) bool {
	if s.ns.Replicas > 1 && time.Since(uncertainSince) < broker.DeposedLeaderLasts {
		records, end, err := s.count(ctx, at)
		return err == nil && end >= seq && records == 0
	}
	msg, err := s.next(ctx, at, seq)
	return err == nil && msg == nil
}

func mayHaveLanded(err error) bool {
	return errors.Is(err, nats.ErrTimeout) || errors.Is(err, context.DeadlineExceeded) ||
		errors.Is(err, context.Canceled) || errors.Is(err, errClosedInFlight) ||
		errors.Is(err, nats.ErrDisconnected) // A forced reconnect ends the requests that are in flight.
}
