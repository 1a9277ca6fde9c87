package history

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/unless/unless/internal/eventlog"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/rules"
)

// Tail calls each for every record of a shard after the position, in order, and waits for more. It skips
// and reports a record that it cannot read. It waits out a broker that is
// away, and returns only when the context ends, each fails, or with [eventlog.ErrAheadOfLog] or a [GapError].
func Tail(
	ctx context.Context, log *eventlog.Store, shard int, after eventlog.Position, each func(eventlog.Record) error,
) error {
	unread, err := parseUnread(after.Unread)
	if err != nil {
		return err
	}
	t := &tail{log: log, shard: shard, after: after, unread: unread, health: tailHealth{log: log, shard: shard}}
	t.options = tailOptionsOf(ctx)
	reporting, stop := context.WithCancel(ctx)
	defer stop()
	go t.health.keepReporting(reporting)
	defer t.health.recovered(ctx)
	for {
		if _, err := End(ctx, log, shard, t.after); err != nil {
			return cmp.Or(ctx.Err(), err)
		}
		steady := time.AfterFunc(tailSteady, func() { t.health.recovered(ctx) })
		broken := t.follow(ctx, each)
		steady.Stop()
		switch {
		case t.failed != nil:
			return t.failed
		case log.Conn().IsClosed():
			return fmt.Errorf("unless: tail the log: %w", nats.ErrConnectionClosed)
		case t.backoff.Wait(ctx) != nil:
			return ctx.Err()
		}
		t.health.failed(ctx, broken)
	}
}

// tail is one reader of a shard.
type tail struct {
	log    *eventlog.Store
	shard  int
	after  eventlog.Position
	unread unread

	options TailOptions
	health  tailHealth
	backoff retry.Backoff
	// failed is a gap, or the error of the reader's own function. It ends the tail.
	failed error
}

// follow gives records to each until something goes wrong.
func (t *tail) follow(ctx context.Context, each func(eventlog.Record) error) error {
	log := t.log
	erasing, err := newEraseFilter(ctx, log, t.shard)
	if err != nil {
		return err
	}
	defer erasing.stop()
	if err := t.skipCut(ctx, math.MaxUint64); err != nil {
		return err
	}
	return t.followLog(ctx, func(msg jetstream.Msg, meta *jetstream.MsgMetadata) error {
		seq := meta.Sequence.Stream
		if seq > t.after.Seq+1 {
			if err := t.skipCut(ctx, seq); err != nil {
				return err
			}
		}
		record, err := eventlog.Decode(t.shard, seq, msg.Headers(), msg.Data())
		hidden := record.IsOwn() || record.Timeline.Kind == rules.OperationsKind || record.IsAnonymous()
		if err == nil && !hidden {
			hidden, err = erasing.covers(ctx, record, msg.Subject())
		}
		skipped := t.noteUnreadable(ctx, err)
		if err == nil && !hidden {
			err = t.complete(ctx, &record)
		}
		if err != nil && !skipped {
			return err
		}
		t.after, t.backoff = eventlog.Position{Seq: seq, Op: record.Op}, retry.Backoff{}
		t.health.recovered(ctx)
		switch {
		case skipped:
			t.failed = tell(t.options.OnSkip, eventlog.Position{Seq: seq, Unread: t.unread.text})
		case hidden:
			t.failed = tell(t.options.OnHidden, eventlog.Position{Seq: seq, Op: record.Op, Unread: t.unread.text})
		default:
			t.failed = each(record)
		}
		return t.failed
	})
}

func (t *tail) followLog(ctx context.Context, each func(jetstream.Msg, *jetstream.MsgMetadata) error) error {
	if t.options.Frugal {
		return t.log.Namespace().FollowFrugally(ctx, t.shard, t.after.Seq, each)
	}
	return t.log.Namespace().Follow(ctx, t.shard, t.after.Seq, false, each)
}

// noteUnreadable reports whether err says that a record cannot be read, and if so tells the operator.
func (t *tail) noteUnreadable(ctx context.Context, err error) bool {
	found, ok := errors.AsType[*eventlog.UnreadableError](err)
	if !ok {
		return false
	}
	t.log.ReportUnreadable(ctx, found)
	t.health.unreadable.Store(found.Seq())
	return true
}

// skipCut moves past what has been cut, short of next, and tells the reader of the gap.
func (t *tail) skipCut(ctx context.Context, next uint64) error {
	from := t.after.Seq
	moved, gap, err := passCut(ctx, t.log, t.shard, eventlog.Position{Seq: from, Unread: t.unread.text}, next)
	if err != nil || moved.Seq == from {
		return err
	}
	t.unread, err = parseUnread(moved.Unread)
	if err != nil {
		return err
	}
	t.after = eventlog.Position{Seq: moved.Seq}
	switch {
	case gap == nil:
	case t.options.OnGap != nil:
		t.failed = t.options.OnGap(gap)
	case from > 0: // The zero position asks for the oldest record, wherever that is.
		t.failed = gap
	}
	return t.failed
}

// complete gives a record the events before it that were cut before its reader
// got them. The record does without those that lie in one which cannot be read.
func (t *tail) complete(ctx context.Context, record *eventlog.Record) error {
	t.unread.reach(record.Seq)
	if t.unread.has(record.Prev) {
		if err := restore(ctx, t.log, record, t.unread.has); err != nil && !t.noteUnreadable(ctx, err) {
			return err
		}
	}
	record.Unread = t.unread.text
	return nil
}
