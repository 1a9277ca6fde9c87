package cleaner

import (
	"context"
	"time"

	"github.com/unless/unless/internal/broker/retry"
)

const (
	// The cleaner reads records this many times as fast as they were written, so it keeps up with any load.
	// At full speed it would take all the cores in bursts, and actions would start late.
	readSpeedup = 4
	// longestReadGap lets it work off a backlog that was written slowly.
	longestReadGap = 500 * time.Microsecond
	// shortestPause spares the cleaner a timer for each record.
	shortestPause = time.Millisecond
)

// pace spreads the reading of a stretch over time.
type pace struct {
	// off lets the cleaner go at full speed.
	off bool
	// again doubles the speed for a stretch that has been surveyed. Each reading takes a scan and
	// the lookups, so two at the usual speed would take as long as the writing did.
	again bool
	// offset is how long after the start the latest record may be read.
	offset  time.Duration
	written time.Time
}

func (p *pace) add(written time.Time) {
	if p.off {
		return
	}
	gap := min(max(written.Sub(p.written), 0)/readSpeedup, longestReadGap)
	if p.again {
		gap /= 2
	}
	p.offset, p.written = p.offset+gap, written
}

func awaitOffset(ctx context.Context, start time.Time, offset time.Duration) error {
	if early := offset - time.Since(start); early >= shortestPause {
		return retry.Pause(ctx, early)
	}
	return nil
}
