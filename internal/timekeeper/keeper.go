// Package timekeeper turns the wake times in the log into hints in READY, when they are due.
//
// For each shard that it holds, it tails the log. Near hints wait in a timing
// wheel, and far ones in time buckets in TIMERS. It needs no handlers, and two
// timekeepers on one shard only repeat each other.
package timekeeper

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
)

const (
	nudgeRepair = "repair"
	// steadyAfter is how long a watch must last for earlier trouble to count as over.
	steadyAfter = 2 * time.Second
)

// Keeper is one process's timekeeper.
type Keeper struct {
	space *space.Space
	clock clock.Clock

	mu      sync.Mutex
	watches map[int]*watch
	trouble map[int]error
}

// New returns a timekeeper that is not yet running.
func New(sp *space.Space, clk clock.Clock) *Keeper {
	return &Keeper{space: sp, clock: clk, watches: make(map[int]*watch), trouble: make(map[int]error)}
}

// Run keeps time for this process's share of the shards until the context ends.
func (k *Keeper) Run(ctx context.Context) error {
	return lease.Set{
		Bucket: k.space.Control, Name: "lease", Count: len(k.space.Logs),
		Conn: k.space.Conn, Subject: k.space.Subject("lease"), Logger: k.space.Logger,
	}.Compete(ctx, k.keep)
}

// keep has one answer to every fault: start again from the checkpoint, as after a crash.
func (k *Keeper) keep(ctx context.Context, shard int) {
	defer k.report(ctx, shard, nil)
	for backoff := (retry.Backoff{}); ctx.Err() == nil; _ = backoff.Wait(ctx) {
		began := time.Now()
		err := k.watchOnce(ctx, shard)
		if time.Since(began) > steadyAfter {
			backoff = retry.Backoff{}
		}
		if ctx.Err() == nil && !errors.Is(err, errOvertaken) {
			k.report(ctx, shard, err)
		}
	}
}

func (k *Keeper) watchOnce(ctx context.Context, shard int) error {
	w, err := openWatch(ctx, k.space, k.clock, shard)
	if err != nil {
		return err
	}
	k.mu.Lock()
	k.watches[shard] = w
	k.mu.Unlock()
	steady := time.AfterFunc(steadyAfter, func() { k.report(ctx, shard, nil) })
	defer func() {
		steady.Stop()
		k.mu.Lock()
		defer k.mu.Unlock()
		if k.watches[shard] == w {
			delete(k.watches, shard)
		}
	}()
	return w.run(ctx)
}

func (k *Keeper) report(ctx context.Context, shard int, err error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if err != nil && k.trouble[shard] == nil {
		k.space.Logger.WarnContext(ctx, "timers are interrupted, and will resume", "shard", shard, "error", err)
	}
	k.trouble[shard] = err
}

// Trouble returns what keeps a shard that this process holds from being watched.
func (k *Keeper) Trouble() error {
	k.mu.Lock()
	defer k.mu.Unlock()
	for shard, err := range k.trouble {
		if err != nil && k.watches[shard] == nil {
			return fmt.Errorf("timers of shard %d: %w", shard, err)
		}
	}
	return nil
}

// Rest reports whether this process watches every shard and has nothing to do before until.
func (k *Keeper) Rest(ctx context.Context) (resting bool, until time.Time, err error) {
	for shard := range k.space.Logs {
		k.mu.Lock()
		w := k.watches[shard]
		k.mu.Unlock()
		if w == nil {
			return false, until, nil
		}
		resting, next, err := w.rest(ctx)
		if !resting || err != nil {
			return false, until, err
		}
		until = clock.Sooner(until, next)
	}
	return true, until, nil
}

// Repair has every shard's timers rebuilt from the log, by whoever holds it or takes it next.
func Repair(ctx context.Context, sp *space.Space) error {
	if _, err := sp.Provide(ctx); err != nil {
		return err
	}
	for shard := range sp.Logs {
		if err := retry.Do(ctx, func(ctx context.Context) error {
			_, err := sp.Checkpoints.Put(ctx, checkpointKey(shard), nil)
			return err
		}); err != nil {
			return err
		}
	}
	sp.Nudge(nudgeRepair, nil)
	return nil
}
