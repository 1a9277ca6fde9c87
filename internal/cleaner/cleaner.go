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
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/internal/broker"
	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/clock"
	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/health"
	"github.com/unless/unless/internal/labels/guard"
	"github.com/unless/unless/internal/loss"
	"github.com/unless/unless/internal/owner"
)

// troubleAfter is how long passes must fail for that to be more than a broker's short absence.
const troubleAfter = 30 * time.Second

// Config is what a cleaner works with.
type Config struct {
	Namespace *broker.Namespace
	Conn      *nats.Conn
	// Control says which process cleans each shard.
	Control jetstream.KeyValue
	Store   *eventlog.Store
	Guard   *guard.Guard
	Clock   clock.Clock
	// SyncDelay, if it is not zero, replaces what is known of the broker.
	SyncDelay time.Duration
}

// Cleaner is one process's cleaner.
type Cleaner struct{ Config }

// New returns a cleaner that is not yet running.
func New(config Config) *Cleaner { return &Cleaner{Config: config} }

// Run cleans this process's share of the shards until the context ends. Two cleaners on one shard do no harm.
func (c *Cleaner) Run(ctx context.Context) error {
	return owner.Set{
		Bucket: c.Control, Name: "cleaner", Count: c.Store.Shards(),
		Conn: c.Conn, Subject: c.Namespace.Subject("lease", "cleaner"), Health: c.Namespace.Health, MakesRoom: true,
	}.Compete(ctx, c.clean)
}

// clean makes passes over a shard for as long as this process holds it.
func (c *Cleaner) clean(ctx context.Context, number int) {
	sh := &shard{Cleaner: c, number: number, stretchRecords: firstStretchRecords}
	for backoff, passed := (retry.Backoff{}), time.Now(); ; {
		began := c.Clock.Now()
		err := sh.pass(ctx)
		if ctx.Err() != nil {
			sh.report(ctx, nil)
			return
		}
		if errors.Is(err, loss.ErrHeld) {
			err = nil // The hold is reported by itself.
		}
		if err == nil || errors.Is(err, eventlog.ErrFloorMoved) {
			passed = time.Now()
		}
		blocked := isFinal(err) || errors.Is(err, errFuture)
		if err == nil || blocked || time.Since(passed) > troubleAfter {
			sh.report(ctx, err)
		}
		switch {
		case err != nil && !blocked:
			_ = backoff.Wait(ctx)
		default:
			backoff = retry.Backoff{}
			sh.sleep(ctx, began)
		}
	}
}

func (sh *shard) report(ctx context.Context, err error) {
	if err != nil {
		err = fmt.Errorf("old history is not being removed: %w", err)
	}
	sh.Namespace.Health.Report(ctx, health.Cleaner, "shard "+strconv.Itoa(sh.number), err)
}

func (c *Cleaner) syncDelay() time.Duration {
	if c.SyncDelay != 0 {
		return c.SyncDelay
	}
	return c.Namespace.SyncDelay()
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
	for _, topic := range []string{broker.NudgeSettings, loss.Nudge} {
		if stop, err := sh.Namespace.OnNudge(topic, func([]byte) { due.Ring() }); err == nil {
			defer stop()
		}
	}
	select {
	case <-due:
	case <-ctx.Done():
	}
}
