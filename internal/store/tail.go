package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/retry"
	"github.com/unless/unless/internal/space"
)

// ErrAheadOfLog says that a reader has seen records which the log does not have.
// The log was restored from a backup, or lost its end in a power cut.
var ErrAheadOfLog = errors.New("unless: the checkpoint is ahead of the log")

var errSeemsShort = errors.New("the log seems to have lost its end, but the answer may be a deposed leader's")

// Position is how far a shard has been read. Its zero value is the start.
type Position struct {
	Seq uint64
	// Op, if set, is that of the record at Seq. It tells that record from a
	// later one with the same sequence, in a log that has lost its end.
	Op string
}

// Position returns the place just after the record.
func (r Record) Position() Position { return Position{Seq: r.Seq, Op: r.Op} }

// Tail calls each for every record of a shard after the position, in order,
// and waits for more. It waits out a broker that is away, and returns only when
// the context ends, each fails, a record cannot be read, or with [ErrAheadOfLog].
func (s *Store) Tail(ctx context.Context, shard int, after Position, each func(Record) error) error {
	var backoff retry.Backoff
	for {
		if _, err := s.End(ctx, shard, after); err != nil {
			return cmp.Or(ctx.Err(), err)
		}
		var failed error
		broken := s.space.Follow(ctx, shard, after.Seq, false, func(msg jetstream.Msg, meta *jetstream.MsgMetadata) error {
			var record Record
			if record, failed = decode(shard, meta.Sequence.Stream, msg.Headers(), msg.Data()); failed == nil {
				failed = each(record)
			}
			after, backoff = record.Position(), retry.Backoff{}
			return failed
		})
		switch {
		case failed != nil:
			return failed
		case s.space.Conn.IsClosed():
			return fmt.Errorf("unless: tail the log: %w", nats.ErrConnectionClosed)
		case backoff.Wait(ctx) != nil:
			return ctx.Err()
		}
		s.space.Logger.DebugContext(ctx, "following the log again", "shard", shard, "error", broken)
	}
}

// End returns the last sequence that a shard has given out; that record may have
// been removed since. It returns [ErrAheadOfLog] if seen is no place in this log.
func (s *Store) End(ctx context.Context, shard int, seen Position) (uint64, error) {
	if shard < 0 || shard >= len(s.shards) {
		return 0, &action.InputError{Field: "shard", Problem: fmt.Sprintf("must be 0 to %d, not %d", len(s.shards)-1, shard)}
	}
	end, err := s.askEnd(ctx, shard, seen)
	for doubted, backoff := time.Now(), (retry.Backoff{}); errors.Is(err, ErrAheadOfLog) && time.Since(doubted) < s.LossConfirmedAfter(); {
		if backoff.Wait(ctx) != nil {
			return 0, fmt.Errorf("unless: find the end of shard %d: %w", shard, retry.GaveUp(ctx, errSeemsShort))
		}
		end, err = s.askEnd(ctx, shard, seen)
	}
	return end, err
}

// LossConfirmedAfter is how long the log must seem to have lost its end. A deposed leader's
// log seems so too, and a false report costs a rebuild, or a whole shard's events again.
func (s *Store) LossConfirmedAfter() time.Duration {
	if s.space.Replicas == 1 {
		return 0
	}
	return deposedLeaderLasts + 10*time.Second
}

func (s *Store) askEnd(ctx context.Context, shard int, seen Position) (uint64, error) {
	log := s.space.Logs[shard]
	info, err := retry.Get(ctx, func(ctx context.Context) (*jetstream.StreamInfo, error) {
		info, err := log.Info(ctx)
		if err == nil && info.Cluster != nil && info.Cluster.Leader == "" {
			return nil, nats.ErrNoResponders // This answer may come from a replica that lags.
		}
		return info, err
	})
	if err != nil {
		return 0, fmt.Errorf("unless: find the end of shard %d: %w", shard, err)
	}
	end := info.State.LastSeq
	if seen.Seq > end {
		return 0, fmt.Errorf("%w: it is at %d, and shard %d ends at %d", ErrAheadOfLog, seen.Seq, shard, end)
	}
	if seen.Seq == 0 || seen.Op == "" {
		return end, nil
	}
	msg, err := space.Read(ctx, func(ctx context.Context) (*jetstream.RawStreamMsg, error) { return log.GetMsg(ctx, seen.Seq) })
	if err != nil {
		return 0, fmt.Errorf("unless: read a record: %w", err)
	}
	if msg == nil {
		return end, nil
	}
	record, err := decode(shard, msg.Sequence, msg.Header, msg.Data)
	if err == nil && record.Op != seen.Op {
		err = fmt.Errorf("%w: shard %d has another record at %d", ErrAheadOfLog, shard, seen.Seq)
	}
	return end, err
}
