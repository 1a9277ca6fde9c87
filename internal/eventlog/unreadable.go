package eventlog

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/internal/broker"
	"github.com/unless/unless/internal/health"
	"github.com/unless/unless/internal/record"
)

// UnreadableLasts is how long a record that cannot be read counts as trouble, unless it is met again.
const UnreadableLasts = 2 * time.Minute

// ErrDamaged says that a record cannot be read.
var ErrDamaged = record.ErrDamaged

// UnreadableError is [ErrDamaged] with the record's place.
type UnreadableError struct {
	why   error
	shard int
	seq   uint64
}

func (e *UnreadableError) Error() string {
	return fmt.Sprintf("%v (shard %d, sequence %d)", e.why, e.shard, e.seq)
}

// Seq returns the record's sequence.
func (e *UnreadableError) Seq() uint64 { return e.seq }

func (e *UnreadableError) Unwrap() error { return e.why }

// ReportUnreadable reports whether err is about a record that cannot be read. If so it tells the
// operator, which is the duty of whoever carries on past such a record and returns the error to no one.
func (s *Store) ReportUnreadable(ctx context.Context, err error) bool {
	found, ok := errors.AsType[*UnreadableError](err)
	if !ok {
		return false
	}
	s.shards[found.shard].hasUnreadable.Store(true)
	s.ns.Health.ReportFor(ctx, UnreadableLasts, health.DamagedRecord, ShardPart(found.shard), found)
	return true
}

// HasUnreadable reports whether this process has met a record in the shard that it cannot read.
func (s *Store) HasUnreadable(shard int) bool { return s.shards[shard].hasUnreadable.Load() }

// ShardPart names a shard in a report of trouble.
func ShardPart(shard int) string { return "shard " + strconv.Itoa(shard) }

// ReadInShard returns a shard's record at seq, whichever timeline it is of. Its Seq is 0 if there is none.
func (s *Store) ReadInShard(ctx context.Context, shard int, seq uint64) (Record, error) {
	msg, err := broker.Read(ctx, func(ctx context.Context) (*jetstream.RawStreamMsg, error) {
		return s.shards[shard].log.GetMsg(ctx, seq)
	})
	if err != nil {
		return Record{}, fmt.Errorf("unless: read a record: %w", err)
	}
	if msg == nil {
		return Record{}, nil
	}
	return Decode(shard, msg.Sequence, msg.Header, msg.Data)
}

// ReadersFloor returns the floor's sequence, or 0 if its record cannot be read. A reader runs
// no action, so it does better to see some records that should be gone than to stop.
func (s *Store) ReadersFloor(ctx context.Context, shard int) (uint64, error) {
	floor, err := s.Floor(ctx, shard)
	if s.ReportUnreadable(ctx, err) {
		return 0, nil
	}
	return floor.Seq, err
}
