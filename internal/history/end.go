package history

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/unless/unless/internal/eventlog"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/broker"
	"github.com/unless/unless/internal/broker/retry"
)

var errSeemsShort = errors.New("the log seems to have lost its end, but the answer may be a deposed leader's")

// HasAfter reports whether a tail at seq has a record to give.
func HasAfter(ctx context.Context, log *eventlog.Store, shard int, seq uint64) (bool, error) {
	floor, err := log.ReadersFloor(ctx, shard)
	if err != nil {
		return false, err
	}
	for from := max(seq+1, floor); ; {
		msg, err := broker.Next(ctx, log.Stream(shard), ">", from)
		if err != nil || msg == nil {
			return false, err
		}
		record, _ := eventlog.Decode(shard, msg.Sequence, msg.Header, msg.Data) // A tail reports one that cannot be read.
		if !strings.HasPrefix(msg.Subject, log.Namespace().LogPrefix(shard)+eventlog.InternalMark) && !record.IsAnonymous() {
			return true, nil
		}
		from = msg.Sequence + 1
	}
}

// End returns the last sequence that a shard has given out; that record may have
// been removed since. It returns [eventlog.ErrAheadOfLog] if seen is no place in this log.
func End(ctx context.Context, log *eventlog.Store, shard int, seen eventlog.Position) (uint64, error) {
	if shard < 0 || shard >= log.Shards() {
		return 0, &action.InputError{Field: "shard", Problem: fmt.Sprintf("must be 0 to %d, not %d", log.Shards()-1, shard)}
	}
	unread, err := parseUnread(seen.Unread)
	if err != nil {
		return 0, err
	}
	if unread.skipped {
		return 0, fmt.Errorf("%w: an earlier release skipped records of shard %d to get there", eventlog.ErrAheadOfLog, shard)
	}
	end, err := log.AskEnd(ctx, shard, seen)
	began := time.Now()
	var backoff retry.Backoff
	for errors.Is(err, eventlog.ErrAheadOfLog) && time.Since(began) < log.Namespace().LossConfirmedAfter() {
		if backoff.Wait(ctx) != nil {
			return 0, fmt.Errorf("unless: find the end of shard %d: %w", shard, retry.GaveUp(ctx, errSeemsShort))
		}
		end, err = log.AskEnd(ctx, shard, seen)
	}
	if log.ReportUnreadable(ctx, err) {
		return end, nil // The record at that place has been damaged since.
	}
	return end, err
}
