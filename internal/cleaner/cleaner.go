// Package cleaner removes old history from the log, by cutting the head of each shard.
//
// A timeline's last record goes only together with everything that is older in its shard. Were it
// removed alone, a crash could bring back an earlier state without it, such as a schedule without its
// cancel. So the cleaner first carries forward whatever is still needed from a stretch at the head,
// then raises the shard's floor past that stretch, and drops it once the carries are surely on disk.
//
// Nothing waits for the cleaner: readers treat what is past the retention as gone, by the clock.
package cleaner

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/unless/unless/internal/clock"
	"github.com/unless/unless/internal/lease"
	"github.com/unless/unless/internal/retry"
	"github.com/unless/unless/internal/space"
	"github.com/unless/unless/internal/store"
)

// warnEvery bounds how often one shard's trouble is logged.
const warnEvery = time.Minute

// Config is what a cleaner works with.
type Config struct {
	Space *space.Space
	Store *store.Store
	Clock clock.Clock
	// SyncDelay, if it is not zero, replaces what is known of the broker.
	SyncDelay time.Duration
}

// Cleaner is one process's cleaner.
type Cleaner struct {
	Config

	mu sync.Mutex
	// blocked has, for each shard that this process cannot cut, the reason.
	blocked map[int]error
}

// New returns a cleaner that is not yet running.
func New(config Config) *Cleaner { return &Cleaner{Config: config, blocked: make(map[int]error)} }

// Run cleans this process's share of the shards until the context ends. Two cleaners on one shard do no harm.
func (c *Cleaner) Run(ctx context.Context) error {
	return lease.Set{
		Bucket: c.Space.Control, Name: "cleaner", Count: c.Store.Shards(),
		Conn: c.Space.Conn, Subject: c.Space.Subject("lease", "cleaner"), Logger: c.Space.Logger,
	}.Compete(ctx, c.clean)
}

// clean returns early if the shard needs a newer release, which leaves the lease to one.
func (c *Cleaner) clean(ctx context.Context, number int) {
	sh := &shard{Cleaner: c, number: number}
	var warned time.Time
	for backoff := (retry.Backoff{}); ; {
		began := c.Clock.Now()
		err := sh.pass(ctx)
		if ctx.Err() != nil {
			c.setBlocked(number, nil)
			return
		}
		blocked := isFinal(err) || errors.Is(err, errFuture)
		if err == nil || blocked {
			c.setBlocked(number, err)
		}
		if err != nil && !errors.Is(err, store.ErrFloorMoved) && time.Since(warned) > warnEvery {
			warned = time.Now()
			c.Space.Logger.WarnContext(ctx, "old history is not being removed", "shard", number, "error", err)
		}
		switch {
		case errors.Is(err, store.ErrNewerFormat) && len(sh.purges) == 0:
			return
		case err != nil && !blocked:
			_ = backoff.Wait(ctx)
		default:
			backoff = retry.Backoff{}
			sh.sleep(ctx, began)
		}
	}
}

func (c *Cleaner) setBlocked(number int, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.blocked[number] = err
}

// Trouble returns what keeps a shard from being cut until someone sees to it.
func (c *Cleaner) Trouble() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for number, err := range c.blocked {
		if err != nil {
			return fmt.Errorf("old history of shard %d is not being removed: %w", number, err)
		}
	}
	return nil
}

func (c *Cleaner) syncDelay() time.Duration {
	if c.SyncDelay != 0 {
		return c.SyncDelay
	}
	return c.Space.SyncDelay()
}

// sleep waits by both clocks: history ages by the one that decides, and disks sync in real time.
func (sh *shard) sleep(ctx context.Context, from time.Time) {
	wait := pollInterval(sh.Store.Retention())
	if len(sh.purges) > 0 {
		wait = min(wait, max(time.Until(sh.nextPurge()), shortestPoll))
	}
	due := clock.NewBell()
	defer sh.Clock.At(from.Add(wait), due.Ring)()
	defer time.AfterFunc(wait, due.Ring).Stop()
	if stop, err := sh.Space.OnNudge(space.NudgeSettings, func([]byte) { due.Ring() }); err == nil {
		defer stop()
	}
	select {
	case <-due:
	case <-ctx.Done():
	}
}
