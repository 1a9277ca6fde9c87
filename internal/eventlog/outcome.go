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

// uncertainty says since when a copy of a write may have landed. Its zero value says that none has.
type uncertainty struct {
	since time.Time
	// unanswered says that a copy got no answer. Otherwise all were refused, but perhaps by a deposed leader.
	unanswered bool
}

func (u uncertainty) exists() bool { return !u.since.IsZero() }

// findOutcome reads the log to learn what became of a write. Refused says that its latest copy met a conflict.
func (s *Store) findOutcome(ctx context.Context, d *draft, unsure uncertainty, refused bool) (seq uint64, known bool, err error) {
	expect := d.write.expect
	seq, known, err = s.outcome(ctx, d.at, d.record.Op, expect, unsure)
	// Nothing follows the expected record and yet it is not the last: it is gone, with any sign of this write.
	if !known && refused && expect != 0 && s.isGone(ctx, d.at, expect, unsure.since) {
		known, err = true, WriteError(errRemoved, true)
	}
	if errors.Is(err, errRemoved) && !unsure.unanswered {
		return 0, true, errLostRace // The refusal was right: the guess was from before the removal.
	}
	return seq, known, err
}

// mayBeOverruled reports whether a refused write may still have landed. Until a deposed leader hears of its successor, both get
// each write. The client reads only the first answer, which may be the deposed one's refusal.
func (s *Store) mayBeOverruled(err error) bool {
	_, refused := errors.AsType[*jetstream.APIError](err)
	return s.ns.Replicas() > 1 && refused && (retry.Conflict(err) || retry.Transient(err))
}

// outcome looks at the record that followed the expected one. While there is none, a copy may still land.
func (s *Store) outcome(ctx context.Context, at Address, op string, expect uint64, unsure uncertainty) (seq uint64, known bool, err error) {
	msg, err := s.MessageFrom(ctx, at, expect+1)
	if err != nil || msg == nil {
		return 0, false, nil
	}
	successor, err := Decode(at.number, msg.Sequence, msg.Header, msg.Data)
	switch {
	case err != nil:
		return 0, true, err
	case successor.Op == op:
		return successor.Seq, true, nil
	case expect != 0 && successor.Prev != expect:
		return 0, true, WriteError(errRemoved, true)
	case successor.Prev != expect && unsure.unanswered:
		return s.outcomeOfFirst(ctx, at, successor, unsure)
	default:
		return 0, true, errLostRace
	}
}

// outcomeOfFirst is for a write that expected no record, on a timeline whose first records are gone. If an erase removed them, or
// the write is old enough to have been cut, it may have been among them. Otherwise it lost the race.
func (s *Store) outcomeOfFirst(ctx context.Context, at Address, oldest Record, unsure uncertainty) (seq uint64, known bool, err error) {
	last, err := s.readStored(ctx, at, oldest.Seq)
	switch {
	case err != nil || last.Seq < oldest.Seq:
		return 0, false, nil
	case oldest.Prev <= last.LastErased() || time.Since(unsure.since) > s.Retention():
		return 0, true, WriteError(errRemoved, true)
	default:
		return 0, true, errLostRace
	}
}

// isGone reports whether the record at seq has been removed with all that followed it. A deposed leader may never have seen the
// record, so while one could be answering, the same answer must also show a log that reaches seq.
func (s *Store) isGone(ctx context.Context, at Address, seq uint64, uncertainSince time.Time) bool {
	if s.ns.Replicas() > 1 && time.Since(uncertainSince) < broker.DeposedLeaderLasts {
		records, end, err := s.Count(ctx, at)
		return err == nil && end >= seq && records == 0
	}
	msg, err := s.MessageFrom(ctx, at, seq)
	return err == nil && msg == nil
}

func mayHaveLanded(err error) bool {
	return errors.Is(err, nats.ErrTimeout) || errors.Is(err, context.DeadlineExceeded) ||
		errors.Is(err, context.Canceled) || errors.Is(err, errClosedInFlight) ||
		errors.Is(err, nats.ErrDisconnected) // A forced reconnect ends the requests that are in flight.
}
