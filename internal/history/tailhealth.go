package history

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/unless/unless/internal/eventlog"

	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/health"
)

const (
	// A tail is in trouble once it has failed this often in a row, and for this long. Less is a broker's restart.
	tailFailures, tailFailsFor = 3, 3 * time.Second
	// tailSteady is how long a tail must last, on a log with no new record, to count as recovered.
	// It is longer than a follower takes to notice that records do not arrive.
	tailSteady = 5 * time.Second
)

// tailHealth tells the operator of one tail's trouble.
type tailHealth struct {
	log   *eventlog.Store
	shard int
	// unreadable is the sequence of the last record that could not be read, or 0.
	unreadable atomic.Uint64
	// failures counts those in a row. Only the tail's own goroutine uses failingSince.
	failures     atomic.Int64
	failingSince time.Time
}

func (h *tailHealth) failed(ctx context.Context, err error) {
	failures := h.failures.Add(1)
	if failures == 1 {
		h.failingSince = time.Now()
	}
	h.log.Namespace().Logger.DebugContext(ctx, "following the log again", "shard", h.shard, "error", err)
	if failures >= tailFailures && time.Since(h.failingSince) >= tailFailsFor {
		trouble := fmt.Errorf("the log cannot be followed: %w", err)
		h.log.Namespace().Health.Report(ctx, health.Reader, eventlog.ShardPart(h.shard), trouble)
	}
}

// recovered may clear the report of another tail of the shard, which makes it again at its next failure.
func (h *tailHealth) recovered(ctx context.Context) {
	if h.failures.Swap(0) >= tailFailures {
		h.log.Namespace().Health.Report(ctx, health.Reader, eventlog.ShardPart(h.shard), nil)
	}
}

// keepReporting renews the report of a skipped record for as long as that is in the log.
func (h *tailHealth) keepReporting(ctx context.Context) {
	for retry.Pause(ctx, eventlog.UnreadableLasts/2) == nil {
		if seq := h.unreadable.Load(); seq != 0 {
			_, err := h.log.ReadInShard(ctx, h.shard, seq)
			h.log.ReportUnreadable(ctx, err)
		}
	}
}
