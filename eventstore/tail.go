package eventstore

import (
	"context"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/retry"
)

const (
	firstLook   = time.Millisecond
	longestLook = 2 * time.Second
)

// Tail calls each for every record of a shard after the given sequence, in order,
// and waits for more. It waits out a broker that is away, and returns only when
// the context ends, each fails, or a record cannot be read.
func (s *Store) Tail(ctx context.Context, shard int, after uint64, each func(Record) error) error {
	if shard < 0 || shard >= len(s.shards) {
		return &action.InputError{Field: "shard", Problem: fmt.Sprintf("must be 0 to %d, not %d", len(s.shards)-1, shard)}
	}
	var backoff retry.Backoff
	for {
		var failed error
		broken := s.space.Follow(ctx, shard, after, false, func(msg jetstream.Msg, meta *jetstream.MsgMetadata) error {
			var record Record
			if record, failed = decode(shard, meta.Sequence.Stream, msg.Headers(), msg.Data()); failed == nil {
				failed = each(record)
			}
			after, backoff = record.Seq, retry.Backoff{}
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

// Watch calls done with a timeline's last record, at once and then after each
// change, until it returns true or an error. Changes in quick succession may be seen as one.
func (s *Store) Watch(ctx context.Context, kind, key string, done func(Record) (bool, error)) error {
	// A plain subscriber hears of a write before the stream has judged or stored
	// it, and may miss one. So it only says when to look, at growing intervals.
	heard := make(chan struct{}, 1)
	if err := action.Validate(kind, key, action.Upkeep{}, s.clock.Now()); err != nil {
		return err
	}
	sub, err := s.space.Conn.Subscribe(s.locate(kind, key).subject(), func(*nats.Msg) {
		select {
		case heard <- struct{}{}:
		default:
		}
	})
	if err != nil {
		return fmt.Errorf("unless: watch a timeline: %w", err)
	}
	defer func() { _ = sub.Unsubscribe() }()

	timer := time.NewTimer(firstLook)
	defer timer.Stop()
	for interval := firstLook; ; {
		record, err := s.Last(ctx, kind, key)
		if err != nil {
			return err
		}
		if finished, err := done(record); finished || err != nil {
			return err
		}
		timer.Reset(interval)
		select {
		case <-heard:
			interval = firstLook
		case <-timer.C:
			interval = min(4*interval, longestLook)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
