package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/unless/unless/internal/broker"
	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/eventlog"
)

const (
	runningPoll = 100 * time.Millisecond
	// noteEvery is how often the file says that the backup is still waiting.
	noteEvery = time.Second
)

// closeNamespace stops all starts, lets the running handlers record their results, and then has the broker refuse every
// write. Commands are taken until then, and so are in the backup. It returns how many handlers outlasted the wait.
func (t *taking) closeNamespace(ctx context.Context) (unfinished int, err error) {
	// The long first read of the log comes before anything is stopped.
	attempts := newAttempts(t)
	if _, err := attempts.count(ctx); err != nil {
		return 0, err
	}
	t.mayBeClosed = true
	hold := func(ctx context.Context) error { return t.log.Losses().HoldForFinalBackup(ctx, t.log.Now()) }
	if err := step(ctx, hold); err != nil {
		return 0, fmt.Errorf("stop the starts: %w", err)
	}
	deadline := time.Now().Add(cmp.Or(t.Wait, DefaultWait))
	// After an earlier final backup, no handler can record a result. The log stays as that one may have copied it.
	err = step(ctx, t.ns.CheckOpen)
	if errors.Is(err, broker.ErrClosed) {
		deadline = time.Now()
	} else if err != nil {
		return 0, err
	}
	for {
		if err := attempts.awaitNone(ctx, deadline); err != nil {
			return 0, err
		}
		if err := t.setClosed(ctx, true); err != nil {
			return 0, err
		}
		running, err := attempts.count(ctx)
		if err != nil {
			return 0, err
		}
		if running == 0 || !time.Now().Before(deadline) {
			// A repair may have released the hold meanwhile, and the hold is what tells health.
			return running, step(ctx, hold)
		}
		// A process started an action before it heard of the hold, and must be able to record the result.
		if err := t.setClosed(ctx, false); err != nil {
			return 0, err
		}
	}
}

func (t *taking) setClosed(ctx context.Context, closed bool) error {
	if err := step(ctx, func(ctx context.Context) error { return t.ns.SetClosed(ctx, closed) }); err != nil {
		return fmt.Errorf("close the namespace: %w", err)
	}
	return nil
}

// attempts follows the log to know which handlers are running, in any process. Only the log knows of workers that pull.
type attempts struct {
	*taking
	// read has the last sequence that was read of each shard.
	read []uint64
	// leases has the end of each running attempt's lease, by its timeline.
	leases  map[string]time.Time
	notedAt time.Time
}

func newAttempts(t *taking) *attempts {
	return &attempts{taking: t, read: make([]uint64, t.log.Shards()), leases: map[string]time.Time{}}
}

func (a *attempts) awaitNone(ctx context.Context, deadline time.Time) error {
	for {
		if err := retry.Pause(ctx, runningPoll); err != nil {
			return err
		}
		running, err := a.count(ctx)
		if err != nil || running == 0 || !time.Now().Before(deadline) {
			return err
		}
	}
}

// count reads on to the end of the log. It does not count an attempt whose lease has run out.
func (a *attempts) count(ctx context.Context) (int, error) {
	now := a.log.Now()
	for shard := range a.read {
		err := a.log.Scan(ctx, shard, a.read[shard]+1, func(record eventlog.Record, unreadable error) (bool, error) {
			a.read[shard] = record.Seq
			if unreadable == nil && !record.IsOwn() {
				a.take(record, now)
			}
			return true, a.note()
		})
		if err != nil {
			return 0, fmt.Errorf("look for running handlers in shard %d: %w", shard, err)
		}
	}
	for name, until := range a.leases {
		if !until.After(now) {
			delete(a.leases, name)
		}
	}
	return len(a.leases), a.note()
}

func (a *attempts) take(record eventlog.Record, now time.Time) {
	if until := record.Timeline.LeaseUntil(); until.After(now) {
		a.leases[record.Name()] = until
	} else if len(a.leases) > 0 {
		delete(a.leases, record.Name())
	}
}

func (a *attempts) note() error {
	if time.Since(a.notedAt) < noteEvery {
		return nil
	}
	a.notedAt = time.Now()
	if !a.mayBeClosed {
		return a.file.Waiting(0) // Nothing is waited for yet.
	}
	return a.file.Waiting(len(a.leases))
}
